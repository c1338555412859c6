"""Prints a table: drawn to fit the window in a terminal, and as Markdown elsewhere."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as DrawnTable
from rich.text import Text

from analysis.tables.table import Table

GAP = 2


def show_table(table: Table) -> None:
    console = Console(markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        print(table.markdown())
        return
    for columns in _parts(table, console.width):
        console.print(_drawn(table, columns), "", sep="\n")
    if table.caption:
        console.print(table.caption, "", sep="\n")


def _parts(table: Table, window: int) -> Iterator[list[int]]:
    """Splits the columns into tables that fit the window. Each repeats the labels, and no number is cut or folded."""
    widths = [
        GAP + max(map(cell_len, [*_heading(name).split("\n"), *(row[column] for row in table.rows)]))
        for column, name in enumerate(table.header)
    ]
    labels = list(range(table.labels))
    # Labels can fold, so they need not take over half of the window.
    room = window + GAP - min(sum(widths[: table.labels]), window // 2)
    part: list[int] = []
    for column in range(table.labels, len(widths)):
        if part and sum(widths[other] for other in (*part, column)) > room:
            yield [*labels, *part]
            part = []
        part.append(column)
    yield [*labels, *part]


def _drawn(table: Table, columns: list[int]) -> DrawnTable:
    drawn = DrawnTable(box=None, header_style="underline", pad_edge=False)
    for column in columns:
        heading = Text(_heading(table.header[column]))
        if column < table.labels:
            drawn.add_column(heading, overflow="fold")
        else:
            drawn.add_column(heading, justify="right", no_wrap=True)
    styles = dict.fromkeys(table.italic, "italic") | dict.fromkeys(table.bold, "bold")
    for row, cells in enumerate(table.rows):
        drawn.add_row(*(Text(cells[column], styles.get((row, column), "")) for column in columns))
    return drawn


def _heading(name: str) -> str:
    return name.replace(", ", "\n")
