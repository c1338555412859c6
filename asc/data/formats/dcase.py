"""The folder layout of TUT Urban Acoustic Scenes 2018 Mobile and TAU Urban Acoustic Scenes 2019 to 2022 Mobile."""

import posixpath
from collections import Counter
from pathlib import Path

from asc.data.corpus import AUDIO_SUFFIXES, Clip, Corpus
from asc.data.formats.listing import place_name
from asc.data.formats.tables import column_name, read_rows
from asc.errors import InputError

NAME_FORM = "scene-city-location-segment-device.wav"


def read_dcase(root: Path) -> Corpus:
    """Only the lists of fold 1 count: the metadata also names clips that belong to neither side."""
    train, test = (_read_list(_find_list(root, part)) for part in ("train", "evaluate"))
    corpus = Corpus(root, train, test)
    if repeated := [name for name, count in Counter(clip.path for clip in corpus.clips).items() if count > 1]:
        raise InputError(f"The lists of {root} name these clips more than once:", repeated)
    return corpus


def find_dcase_root(folder: Path) -> Path | None:
    # The archives unpack into a folder of their own, so users often name its parent.
    found = list(folder.glob("evaluation_setup")) or sorted(folder.glob("*/evaluation_setup"))
    if len(found) > 1:
        raise InputError(f"{folder} holds several corpora. Name one:", (str(setup.parent) for setup in found))
    return found[0].parent.resolve() if found else None


def _find_list(root: Path, part: str) -> Path:
    stem = root / "evaluation_setup" / f"fold1_{part}"
    found = [path for path in (stem.with_suffix(".txt"), stem.with_suffix(".csv")) if path.is_file()]
    if len(found) != 1:
        raise InputError(f"Expected exactly one of {stem}.txt and {stem}.csv, found {len(found)}.")
    return found[0]


def _read_list(path: Path) -> tuple[Clip, ...]:
    name_at, label_at = 0, 1
    clips: list[Clip] = []
    for row in read_rows(path):
        if not any(cell.casefold().endswith(AUDIO_SUFFIXES) for cell in row.cells):
            header = [column_name(cell) for cell in row.cells]
            if "filename" in header and "scene_label" in header:
                name_at, label_at = header.index("filename"), header.index("scene_label")
            elif clips or any(cell.replace("\\", "/").startswith("audio/") for cell in row.cells):
                raise InputError(f"{path}, line {row.line}: {row.cells[0]!r} is not an audio file with its label.")
            continue
        cells = dict(enumerate(row.cells))
        clip = _parse(cells.get(name_at, ""), cells.get(label_at, ""))
        if clip is None:
            raise InputError(f"{path}, line {row.line}: {cells.get(name_at, '')!r} is not named {NAME_FORM}.")
        clips.append(clip)
    if not clips:
        raise InputError(f"{path} lists no clips.")
    return tuple(clips)


def _parse(name: str, label: str) -> Clip | None:
    name = posixpath.normpath(name.replace("\\", "/"))
    parts = posixpath.splitext(posixpath.basename(name))[0].split("-")
    # The 2022 set cuts each segment into ten, and numbers the cuts in a sixth part.
    if len(parts) not in (5, 6):
        return None
    return Clip(
        path=name,
        device=parts[-1].casefold(),
        label=column_name(label) or None,
        moment="-".join(parts[:-1]),
        segment="-".join(parts[1:4]),
        group="-".join(parts[1:3]),
        city=place_name(parts[1]),
    )
