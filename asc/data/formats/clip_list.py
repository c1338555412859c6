"""A list of audio files to label. It may name each one's recording device."""

from pathlib import Path
from typing import NamedTuple

from asc.data.formats.columns import USUAL_NAMES
from asc.data.formats.folders import AUDIO_SUFFIXES, Finder
from asc.data.formats.listing import folded_name
from asc.data.formats.tables import Row, column_name, named_columns, read_rows
from asc.errors import InputError

LIST_SUFFIXES = (".csv", ".tsv", ".txt")
PATH_COLUMNS, DEVICE_COLUMNS = USUAL_NAMES["path"], USUAL_NAMES["device"]


class ListedClip(NamedTuple):
    path: Path
    device: str | None = None


def read_clip_list(path: Path) -> list[ListedClip]:
    rows = read_rows(path)
    if path.absolute().parent.name != "evaluation_setup":
        return listed_clips(rows, str(path), path.parent)
    # DCASE's lists name their files from the folder above. In one without a header, the second column is the label.
    if not _has_header(rows):
        rows = [Row(row.line, row.cells[:1]) for row in rows]
    return listed_clips(rows, str(path), path.absolute().parents[1])


def _has_header(rows: list[Row]) -> bool:
    return any(column_name(cell) in PATH_COLUMNS for row in rows for cell in row.cells)


def listed_clips(rows: list[Row], origin: str, folder: Path) -> list[ListedClip]:
    """Reads a table with a header, or lines that each start with a file's path."""
    if not _has_header(rows) and rows and rows[0].cells[0].casefold().endswith(AUDIO_SUFFIXES):
        if any(len(row.cells) > 1 for row in rows):
            raise InputError(f"{origin} has several columns. Add a header that names `path`, and any `device`.")
        rows = [Row(0, ["path"]), *rows]
    lines, columns = named_columns(rows, origin, lambda names: not names.isdisjoint(PATH_COLUMNS), "a column `path`")
    files = next(columns[name] for name in PATH_COLUMNS if name in columns)
    devices = next((columns[name] for name in DEVICE_COLUMNS if name in columns), [""] * len(lines))
    if "" in files:
        raise InputError(f"{origin}, line {lines[files.index('')]}: the path is empty.")
    finder = Finder(folder)
    return [
        ListedClip(folder / finder.on_disk(file.replace("\\", "/")), folded_name(device) or None)
        for file, device in zip(files, devices, strict=True)
    ]
