"""Recordings that a table lists: a user's manifest, or the metadata of a public corpus."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from asc.data.formats.columns import SPLITS, Columns, by_role, name_of, published_sides, split_level
from asc.data.formats.folders import AUDIO_SUFFIXES, Finder
from asc.data.formats.json_lines import first_keys, is_json_lines, read_json_rows
from asc.data.formats.listing import (
    CLIP_COLUMNS,
    ONLY_DEVICE,
    NoDevices,
    Piece,
    Recording,
    finished,
    folded_name,
    group_name,
    place_name,
)
from asc.data.formats.tables import Row, first_rows, named_columns, read_rows
from asc.errors import InputError
from asc.settings import ColumnSettings

METADATA_FOLDERS = ("meta", "metadata")
SAMPLE = 100


def audiofolder_lists(folder: Path) -> list[Path]:
    """Returns the labelled lists of a folder in Hugging Face's layout, which has one in all or one for each side."""
    for name in ("metadata.csv", "metadata.jsonl"):
        found = list(folder.glob(name)) or sorted(folder.glob(f"*/{name}"))
        if labelled := list(filter(_names_files_and_labels, found)):
            return labelled
    return []


def _names_files_and_labels(path: Path) -> bool:
    headers = [first_keys(path)] if is_json_lines(path) else first_rows(path)
    return any("file_name" in names and name_of("label", names) for names in headers)


def read_manifests(paths: Sequence[Path], root: Path, needs_devices: bool, settings: ColumnSettings) -> list[Recording]:
    recordings = [one for path in paths for one in _read(path, root, needs_devices, settings)]
    recordings = finished(recordings, root)
    if settings.split_column != "auto" or recordings[0].split or recordings[0].fold:
        return recordings
    folders = {name: tuple(name.split("/")) for name in {posixpath.dirname(one.identity) for one in recordings}}
    if (level := split_level(folders.values())) is None:
        return recordings
    sides = {
        name: SPLITS[parts[level].casefold()] if len(parts) > level else "train" for name, parts in folders.items()
    }
    if len(set(sides.values())) == 1:
        return recordings
    return [replace(one, split=sides[posixpath.dirname(one.identity)]) for one in recordings]


def _read(path: Path, root: Path, needs_devices: bool, settings: ColumnSettings) -> list[Recording]:
    lines, columns = _table(path, settings)
    if any(pieces := _pieces(path, lines, columns)):
        # A written split has an apostrophe before any text that a spreadsheet would run.
        columns = {name: [re.sub(r"^'(?='*[=+@-])", "", cell) for cell in cells] for name, cells in columns.items()}
    roles, blank = by_role(path, columns, settings), [""] * len(lines)
    if needs_devices and "device" not in roles:
        raise NoDevices(path, f" Or name one of its columns with data.device_column: {', '.join(columns)}.")
    folder, prefix = path.parent.resolve(), os.path.relpath(path.parent.resolve(), root)
    device_of, group_of, city_of = cache(folded_name), cache(group_name), cache(place_name)
    recordings, line_of, finder = [], dict[tuple[str, int], int](), Finder(root)
    for line, file, device, label, (split, fold), group, city, piece in zip(
        lines,
        _located(roles["path"], folder),
        roles.get("device", [ONLY_DEVICE] * len(lines)),
        roles["label"],
        published_sides(path, lines, roles),
        roles.get("group", blank),
        roles.get("city", blank),
        pieces,
        strict=True,
    ):
        if not file or not device:
            raise InputError(f"{path}, line {line}: the {'device' if file else 'path'} is empty.")
        listed = os.path.relpath(file, root) if file.startswith("/") else posixpath.normpath(f"{prefix}/{file}")
        if (first := line_of.setdefault((file := finder.on_disk(listed), piece.cut if piece else 0), line)) != line:
            raise InputError(f"{path}, line {line}: {file} is already listed on line {first}.")
        described = device_of(device), label or None, split, group_of(group) or None, city_of(city) or None
        recordings.append(Recording(file, *described, identity=listed, piece=piece, fold=fold))
    if not recordings:
        raise InputError(f"{path} lists no clips.")
    return recordings


def _table(path: Path, settings: ColumnSettings) -> tuple[list[int], Columns]:
    rows = read_json_rows(path) if is_json_lines(path) else read_rows(path)
    # The lists of DCASE 2016 and 2017 have no header. Their third column is the recording.
    names = ["path", "label", "group"][: 3 if path.name == "meta.txt" else 2]
    if rows and 1 < len(rows[0].cells) <= len(names) and rows[0].cells[0].casefold().endswith(AUDIO_SUFFIXES):
        rows.insert(0, Row(0, names))
    return named_columns(
        rows,
        str(path),
        lambda names: all(name_of(role, names, settings) for role in ("path", "label")),
        "the columns path and label. If they have other names, give those as data.path_column and data.label_column",
    )


def _located(names: list[str], folder: Path) -> list[str]:
    """Returns the paths as listed, unless they lead nowhere. ESC-50 and UrbanSound8K list names without folders."""
    names, beside = [name.replace("\\", "/") for name in names], Finder(folder)
    if any(name and (folder / beside.on_disk(name)).is_file() for name in names[:SAMPLE]):
        return names
    finder, way = (Finder(folder.parent), "../") if folder.name.casefold() in METADATA_FOLDERS else (beside, "")
    if way and any((finder.root / name).is_file() for name in names[:SAMPLE]):
        return [name and way + name for name in names]
    return [way + found if "/" not in name and (found := finder.by_name(name)) else name for name in names]


def _pieces(path: Path, lines: list[int], columns: Columns) -> list[Piece | None]:
    if not columns.keys() & set(CLIP_COLUMNS):
        return [None] * len(lines)
    given = ([cell.replace(",", ".") for cell in columns.get(name, [""] * len(lines))] for name in CLIP_COLUMNS)
    try:
        return [*TypeAdapter(list[Piece]).validate_python(list(zip(*given, strict=True)))]
    except ValidationError as error:
        line = lines[int(error.errors()[0]["loc"][0])]
        raise InputError(f"{path}, line {line}: {', '.join(CLIP_COLUMNS)} must each hold a number.") from None
