"""A user's own recordings, listed by a manifest or by a `device/label/clip` folder tree."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from asc.data.corpus import audio_files
from asc.data.formats.tables import read_table
from asc.errors import InputError

COLUMNS = {"path", "label"}
CLIP_COLUMNS = ("clip_number", "clip_seconds", "clip_order")
ONLY_DEVICE = "recorder"
STRAIGHTENED = str.maketrans("‘’“”–—", "''\"\"--")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}


class Piece(NamedTuple):
    """One clip of a file, as the columns of `CLIP_COLUMNS` give it."""

    cut: Annotated[int, Field(ge=0)]
    seconds: Annotated[float, Field(gt=0)]
    order: int


@dataclass(frozen=True, slots=True)
class Recording:
    path: str
    device: str
    label: str | None
    split: str | None = None
    group: str | None = None
    city: str | None = None
    listed_as: str = ""
    identity: str = ""
    """Its name wherever the corpus lies, if that is not its path. Splits are drawn from it."""
    piece: Piece | None = None


def read_manifest(path: Path, needs_devices: bool = True) -> list[Recording]:
    needed, named = (COLUMNS | {"device"}, "path, label and device") if needs_devices else (COLUMNS, "path and label")
    lines, columns = read_table(path, lambda names: names >= needed, f"the columns {named}")
    blank, root, pieces = [""] * len(lines), path.parent.resolve(), _pieces(path, lines, columns)
    if any(pieces):
        # A written split has an apostrophe before any text that a spreadsheet would run.
        columns = {name: [re.sub(r"^'(?='*[=+@-])", "", cell) for cell in cells] for name, cells in columns.items()}
    splits, groups = columns.get("split", blank), columns.get("group", blank)
    devices, cities = (
        columns.get("device", [ONLY_DEVICE] * len(lines)),
        columns.get("city", columns.get("location", blank)),
    )
    recordings, line_of = [], dict[tuple[str, int], int]()
    for line, file, device, label, split, group, city, piece in zip(
        lines, columns["path"], devices, columns["label"], splits, groups, cities, pieces, strict=True
    ):
        if not file or not device:
            raise InputError(f"{path}, line {line}: the {'device' if file else 'path'} is empty.")
        if split.casefold() not in SPLITS and (split or splits != blank):
            raise InputError(f"{path}, line {line}: the split {split!r} is not train, validation or test.")
        file = posixpath.normpath(file.replace("\\", "/"))
        file = os.path.relpath(file, root) if file.startswith("/") else file
        if (first := line_of.setdefault((file, piece.cut if piece else 0), line)) != line:
            raise InputError(f"{path}, line {line}: {file} is already listed on line {first}.")
        recordings.append(
            Recording(
                file,
                folded_name(device),
                label or None,
                SPLITS.get(split.casefold()),
                group_name(group) or None,
                place_name(city) or None,
                piece=piece,
            )
        )
    if not recordings:
        raise InputError(f"{path} lists no clips.")
    return one_spelling_per_label(_identified(recordings, root))


def _pieces(path: Path, lines: list[int], columns: dict[str, list[str]]) -> list[Piece | None]:
    if not columns.keys() & set(CLIP_COLUMNS):
        return [None] * len(lines)
    given = ([cell.replace(",", ".") for cell in columns.get(name, [""] * len(lines))] for name in CLIP_COLUMNS)
    try:
        return [*TypeAdapter(list[Piece]).validate_python(list(zip(*given, strict=True)))]
    except ValidationError as error:
        line = lines[int(error.errors()[0]["loc"][0])]
        raise InputError(f"{path}, line {line}: {', '.join(CLIP_COLUMNS)} must each hold a number.") from None


def _identified(recordings: list[Recording], root: Path) -> list[Recording]:
    """Names each recording by its path from the deepest folder that holds them all."""
    paths = [posixpath.normpath(posixpath.join(root, one.path)) for one in recordings]
    common = posixpath.commonpath(list({posixpath.dirname(path) for path in paths}))
    return [replace(one, identity=path[len(common) :].lstrip("/")) for one, path in zip(recordings, paths, strict=True)]


def read_tree(folder: Path, needs_devices: bool = True) -> list[Recording]:
    """A clip directly in its device's folder is unlabelled. If no devices are needed, `label/clip` folders do too."""
    paths = [path.relative_to(folder) for path in audio_files(folder)]
    if not needs_devices and {len(path.parts) for path in paths} == {2}:
        labelled = [Recording(path.as_posix(), ONLY_DEVICE, path.parts[0]) for path in paths]
        return one_spelling_per_label(_identified(labelled, folder.resolve()))
    if not any(len(path.parts) > 2 for path in paths):
        raise InputError(
            f"{folder} is not a corpus: it has neither an evaluation_setup folder nor audio in device/label/ folders."
        )
    if misplaced := [str(path) for path in paths if len(path.parts) not in (2, 3)]:
        raise InputError(
            f"These files of {folder} lie neither in a device/label/ folder nor in a device/ folder:", misplaced
        )
    recordings = [
        Recording(path.as_posix(), folded_name(path.parts[0]), path.parts[1] if len(path.parts) > 2 else None)
        for path in paths
    ]
    return one_spelling_per_label(_identified(recordings, folder.resolve()))


def folded_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def place_name(text: str) -> str:
    """`Xi'an`, `Xi’an` and `Xian` are one city. Taken for two, it could lie on both sides of a split."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def group_name(text: str) -> str:
    """Word processors curl some apostrophes and lengthen some dashes, and not others."""
    return folded_name(text).translate(STRAIGHTENED)


def one_spelling_per_label(recordings: list[Recording]) -> list[Recording]:
    """`Park` and `park` are one class, named by the commoner spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for recording in recordings:
        if recording.label:
            spellings[folded_name(recording.label)][
                " ".join(unicodedata.normalize("NFC", recording.label).split())
            ] += 1
    usual = {folded: max(sorted(counts, reverse=True), key=counts.__getitem__) for folded, counts in spellings.items()}
    return [
        replace(recording, label=recording.label and usual[folded_name(recording.label)]) for recording in recordings
    ]
