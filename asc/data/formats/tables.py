"""Delimited text as people and spreadsheets save it. Every cell stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from asc.errors import InputError

MAX_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
SEPARATORS = "\t;,|"
SAMPLE_CHARACTERS = 65_536
TITLE_LINES = 100
MOST_NAMED_COLUMNS = 50


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    if path.suffix.casefold() in WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, split on the separator that most lines agree on."""
    text = read_text(path)
    try:
        separator = max(SEPARATORS, key=lambda candidate: _agreement(text[:SAMPLE_CHARACTERS], candidate))
        return _split(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


def first_rows(path: Path) -> list[set[str]]:
    """Returns the cells of each line that could be a header, spelled as column names."""
    sample = read_text(path)[:SAMPLE_CHARACTERS].splitlines()[:TITLE_LINES]
    return [{column_name(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line)} for line in sample]


def read_table(
    path: Path, is_header: Callable[[set[str]], bool], expected: str
) -> tuple[list[int], dict[str, list[str]]]:
    """The line numbers and the named columns below the first row that `is_header` accepts."""
    return named_columns(read_rows(path), str(path), is_header, expected)


def named_columns(
    rows: list[Row], origin: str, is_header: Callable[[set[str]], bool], expected: str
) -> tuple[list[int], dict[str, list[str]]]:
    """Does the work of `read_table`. `origin` is what messages call the table."""
    start = next((at for at, row in enumerate(rows) if is_header(set(map(column_name, row.cells)))), None)
    if start is None:
        found = max((row.cells for row in rows[:TITLE_LINES]), key=len, default=[])[:MOST_NAMED_COLUMNS]
        listed = f" Its columns seem to be: {', '.join(cell[:60] for cell in found)}." if found else ""
        raise InputError(f"{origin} has no header row with {expected}.{listed}")
    header = [column_name(cell) for cell in rows[start].cells]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{origin}, line {rows[start].line}: the column {repeated[0]!r} appears twice.")
    body = [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    for row in body:
        if len(row.cells) > len(header):
            raise InputError(f"{origin}, line {row.line}: {len(row.cells)} values for {len(header)} columns.")
        row.cells.extend([""] * (len(header) - len(row.cells)))
    return [row.line for row in body], {name: [row.cells[at] for row in body] for at, name in enumerate(header) if name}


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        # A table that was copied from Markdown has a fence around it.
        if cells and not cells[0].startswith("```"):
            rows.append(Row(reader.line_num, cells))
    return rows


def _agreement(sample: str, separator: str) -> int:
    widths = Counter(len(cells) for cells in csv.reader(io.StringIO(sample), delimiter=separator) if len(cells) > 1)
    return max(widths.values(), default=0)
