"""The folder layout of DCASE's acoustic scene corpora, from TUT 2016 to TAU 2022."""

import posixpath
import re
from collections import Counter
from pathlib import Path

from asc.data.corpus import Clip, Corpus
from asc.data.formats.folders import AUDIO_SUFFIXES
from asc.data.formats.listing import ONLY_DEVICE, folded_name, place_name
from asc.data.formats.tables import column_name, read_rows
from asc.errors import InputError

NAME_FORM = "scene-city-location-segment-device.wav"
NAME_BEFORE_2018 = re.compile(r"([a-z]\d+)_\d+_\d+")
"""It holds the recording, and the seconds at which the clip starts and ends."""


def read_folds(root: Path) -> list[Corpus]:
    folds = {path.stem for path in (root / "evaluation_setup").glob("fold[1-9]_train.*")}
    if not folds:
        raise InputError(f"{root} has no list evaluation_setup/fold1_train. `predict` labels an evaluation list.")
    return [read_dcase(root, fold) for fold in range(1, len(folds) + 1)]


def read_dcase(root: Path, fold: int = 1) -> Corpus:
    """Only the fold's lists count: the metadata also names clips that belong to neither side."""
    train, test = (_read_list(_find_list(root, f"fold{fold}_{part}")) for part in ("train", "evaluate"))
    corpus = Corpus(root, train, test)
    if repeated := [name for name, count in Counter(clip.path for clip in corpus.clips).items() if count > 1]:
        raise InputError(f"The lists of {root} name these clips more than once:", repeated)
    return corpus


def find_dcase_root(path: Path) -> Path | None:
    """The path may also be the corpus's metadata, whose published split lies beside it."""
    if path.is_file():
        if path.parent.name == "evaluation_setup" and re.fullmatch(r"fold\d_(train|test|evaluate)", path.stem):
            raise InputError(f"{path} is one side of a split. Name the corpus's folder, {path.parents[1]}.")
        is_metadata = path.stem == "meta" and any(path.parent.glob("evaluation_setup/fold1_train.*"))
        return path.parent.resolve() if is_metadata else None
    # The archives unpack into a folder of their own, so users often name its parent.
    found = list(path.glob("evaluation_setup")) or sorted(path.glob("*/evaluation_setup"))
    if len(found) > 1:
        raise InputError(f"{path} holds several corpora. Name one:", (str(setup.parent) for setup in found))
    return found[0].parent.resolve() if found else None


def _find_list(root: Path, name: str) -> Path:
    stem = root / "evaluation_setup" / name
    found = [path for path in (stem.with_suffix(".txt"), stem.with_suffix(".csv")) if path.is_file()]
    if len(found) != 1:
        raise InputError(f"Expected exactly one of {stem}.txt and {stem}.csv, found {len(found)}.")
    return found[0]


def _read_list(path: Path) -> tuple[Clip, ...]:
    header = ["filename", "scene_label"]
    clips: list[Clip] = []
    for row in read_rows(path):
        if not any(cell.casefold().endswith(AUDIO_SUFFIXES) for cell in row.cells):
            names = [column_name(cell) for cell in row.cells]
            if "filename" in names and "scene_label" in names:
                header = names
            elif clips or any(cell.replace("\\", "/").startswith("audio/") for cell in row.cells):
                raise InputError(f"{path}, line {row.line}: {row.cells[0]!r} is not an audio file with its label.")
            continue
        cells = dict(zip(header, row.cells, strict=False))
        if (clip := _parse(cells)) is None:
            raise InputError(f"{path}, line {row.line}: {cells.get('filename', '')!r} is not named {NAME_FORM}.")
        clips.append(clip)
    if not clips:
        raise InputError(f"{path} lists no clips.")
    return tuple(clips)


def _parse(cells: dict[str, str]) -> Clip | None:
    name, label = posixpath.normpath(cells.get("filename", "").replace("\\", "/")), cells.get("scene_label", "")
    stem = posixpath.splitext(posixpath.basename(name))[0]
    # The 2022 set cuts each segment into ten, and numbers the cuts in a sixth part.
    if len(parts := stem.split("-")) not in (5, 6):
        early = NAME_BEFORE_2018.fullmatch(stem)
        if not (group := cells.get("identifier") or (early and early[1])):
            return None
        device = folded_name(cells.get("source_label", ONLY_DEVICE))
        return Clip(name, device, column_name(label) or None, moment=stem, segment=group, group=group)
    return Clip(
        path=name,
        device=parts[-1].casefold(),
        label=column_name(label) or None,
        moment="-".join(parts[:-1]),
        segment="-".join(parts[1:4]),
        group="-".join(parts[1:3]),
        city=place_name(parts[1]),
    )
