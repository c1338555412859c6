"""Lists in the form of CAS 2023: those of the ICME 2024 challenge, with recording groups from APSIPA 2025's."""

from dataclasses import replace
from pathlib import Path

from asc.data.formats.columns import Columns, by_role, name_of, published_sides
from asc.data.formats.folders import Finder, stem_of
from asc.data.formats.listing import Recording, folded_name, group_name, one_spelling_per_label, place_name
from asc.data.formats.tables import first_rows, read_table
from asc.data.formats.times import recording_groups
from asc.errors import InputError

CLASSES = (
    *("Bus", "Airport", "Metro", "Restaurant", "Shopping mall"),
    *("Public square", "Urban park", "Traffic street", "Construction site", "Bar"),
)
DEVELOPMENT, METADATA = "ICME2024_ASC_dev_label.csv", "APSIPA2025_GC_ASC_dev_metadata.csv"
EVALUATION = "ICME2024_ASC_eval.csv"
COLUMNS = {"filename", "scene_label"}
DEVICE = "cas"


def find_list(folder: Path, name: str) -> Path | None:
    """In the folder, or in one that an archive unpacked into it."""
    for depth in ("*", "*/*"):
        found = sorted(path for path in folder.glob(f"{depth}.[cC][sS][vV]") if path.name.casefold() == name.casefold())
        if found:
            return found[0]
    return None


def list_at(path: Path) -> Path | None:
    """Returns the list in the form of CAS that a path is or holds. A list that names devices is a manifest."""
    if path.is_dir():
        return find_list(path, DEVELOPMENT) or find_list(path, METADATA)
    headers = [names for names in first_rows(path) if names >= COLUMNS and not names >= {"path", "label"}]
    return path if headers and not name_of("device", headers[0]) else None


def read_cas(root: Path, listing: Path) -> list[Recording]:
    """Names have no folder and no suffix, so each is looked up among the audio below `root`."""
    lines, columns = _read(listing, COLUMNS)
    places = _places(listing, lines, columns)
    if not places and (metadata := find_list(root, METADATA)) and metadata != listing:
        places = _places(metadata, *_read(metadata, {"filename", "location", "record_time"}))
    finder, sides = Finder(root), published_sides(listing, lines, by_role(listing, columns))

    def path_of(name: str) -> str:
        return finder.by_name(name) or _identity(name)

    recordings = [
        Recording(
            path_of(name),
            DEVICE,
            label or None,
            split,
            *places.get(stem_of(name), (None, None)),
            listed_as=name,
            identity=_identity(name),
            fold=fold,
        )
        for name, label, (split, fold) in zip(columns["filename"], columns["scene_label"], sides, strict=True)
    ]
    official = {folded_name(name): name for name in CLASSES}
    recordings = [
        replace(one, label=one.label and official.get(folded_name(one.label), one.label))
        for one in one_spelling_per_label(recordings)
    ]
    if listing.name.casefold() in (DEVELOPMENT.casefold(), METADATA.casefold()):
        labels = {one.label for one in recordings}
        if absent := [name for name in CLASSES if name not in labels]:
            raise InputError(f"--data: {listing.name} has no labelled clip of {', '.join(absent)}.")
    if evaluation := find_list(root, EVALUATION):
        names = _read(evaluation, {"filename"})[1]["filename"]
        # Its audio is a download of its own, which many users will not have.
        if any(map(finder.by_name, names)):
            recordings += [
                Recording(path_of(name), DEVICE, None, "test", listed_as=name, identity=_identity(name))
                for name in names
            ]
    return recordings


def _read(path: Path, needed: set[str]) -> tuple[list[int], Columns]:
    lines, columns = read_table(path, lambda names: names >= needed, f"the columns {', '.join(sorted(needed))}")
    line_of: dict[str, int] = {}
    for line, name in zip(lines, columns["filename"], strict=True):
        if not name:
            raise InputError(f"{path}, line {line}: the filename is empty.")
        if line_of.setdefault(stem_of(name), line) != line:
            raise InputError(f"{path}, line {line}: {name} is already listed on line {line_of[stem_of(name)]}.")
    if not lines:
        raise InputError(f"{path} lists no clips.")
    return lines, columns


def _places(path: Path, lines: list[int], columns: Columns) -> dict[str, tuple[str | None, str | None]]:
    """Each clip's recording group and city. Empty if the list gives no groups."""
    blank = [""] * len(lines)
    cities = [place_name(city) for city in columns.get("location", columns.get("city", blank))]
    groups = [group_name(group) for group in by_role(path, columns).get("group", blank)]
    if groups == blank and "record_time" in columns:
        times, has_cities = columns["record_time"], any(cities)
        placed = [time if city or not has_cities else "" for city, time in zip(cities, times, strict=True)]
        groups = recording_groups(path, lines, cities, placed)
    if groups == blank:
        return {}
    rows = zip(columns["filename"], groups, cities, strict=True)
    return {stem_of(name): (group or None, city or None) for name, group, city in rows}


def _identity(name: str) -> str:
    return f"{stem_of(name)}.wav"
