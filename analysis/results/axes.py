"""Which columns of a table tell its methods apart, and the cells that follow from them."""

import itertools
import unicodedata
from collections.abc import Sequence

import pandas as pd

from analysis.escaping import unguard
from analysis.results.design import METHOD_VALUES, Cell, Method
from analysis.results.exports import SUMMARY_WORDS
from analysis.results.text_table import TextTable


def unrelated_to_runs(table: TextTable, candidates: list[str], seed_column: str | None) -> list[str]:
    """Returns the columns that describe single runs and not methods, such as a duration or a second score.

    Such a column would leave a cell with one run, and no two runs are mistaken for each other without it.
    """
    frame = pd.DataFrame(table.columns)
    run = [name for name in (seed_column, "domain") if name in table.columns]
    seeds_recur = seed_column is not None and frame.duplicated(run).any()
    if seed_column and frame[seed_column].nunique() == 1:
        return []
    axes, domains = list(candidates), frame["domain"].nunique() if "domain" in frame else 1
    for name in sorted(candidates, key=lambda name: frame[name].nunique())[::-1]:
        others = [axis for axis in axes if axis != name]
        if not others or frame[name].nunique() == 1:
            continue
        sizes, sizes_without = frame.groupby(axes).size(), frame.groupby(others).size()
        if seeds_recur:
            splits_cells = sizes.min() <= domains and not frame.duplicated([*others, *run]).any()
            is_unrelated = splits_cells and (len(sizes_without) < len(sizes) or frame[name].nunique() > len(frame) / 2)
        else:
            is_unrelated = frame[name].nunique() > len(frame) / 2 and len(sizes_without) > 1
        axes = others if is_unrelated else axes
    return [name for name in candidates if name not in axes]


def unrelated_to_means(table: TextTable, candidates: list[str]) -> list[str]:
    """Returns the columns of numbers that no row needs to be told from the others, such as a size or a year."""
    frame, axes = pd.DataFrame(table.columns), list(candidates)
    for name in reversed(candidates):
        others = [axis for axis in axes if axis != name]
        if others and frame[name].str.fullmatch(r"[-−\d.,\s]*").all() and not frame.duplicated(others).any():
            axes = others
    return [name for name in candidates if name not in axes]


def leaving_out(table: TextTable, unrelated: list[str]) -> TextTable:
    if not unrelated:
        return table
    note = f"These columns were not taken to tell the methods apart: {', '.join(unrelated)}. --by names those that do."
    return table.without(unrelated).noting(note)


def cells_of(table: TextTable, by: Sequence[str], not_axes: set[str]) -> tuple[list[Cell], list[int]]:
    axes = {axis: _axis_values(table, axis) for axis in by or [name for name in table.columns if name not in not_axes]}
    places: dict[tuple[str, ...], int] = {}
    cell_of_row = [
        places.setdefault(tuple(values[at] for values in axes.values()), len(places)) for at in range(len(table.lines))
    ]
    combinations = [dict(zip(axes, values, strict=True)) for values in places]
    return _paper_cells(axes, combinations) or [Cell(aliases=[own]) for own in combinations], cell_of_row


def _paper_cells(axes: dict[str, list[str]], combinations: list[dict[str, str]]) -> list[Cell] | None:
    """The combinations as cells of the paper's table, if that is what they are."""
    if not {"normalization", "adaptation"} <= axes.keys():
        return None
    if any(not set(axes[axis]) <= set(values) for axis, values in METHOD_VALUES.items() if axis in axes):
        return None
    idle = {axis: list(dict.fromkeys(axes[axis])) for axis in ("setting", "applied") if axis in axes}
    cells = []
    for own in combinations:
        others = [own | dict(zip(idle, values, strict=True)) for values in itertools.product(*idle.values())]
        same = [other for other in others if other != own and _place(other) == _place(own)]
        cells.append(Cell(aliases=[own, *same], method=Method.model_validate(own)))
    return cells if len({cell.plain_label for cell in cells}) == len(cells) else None


def _place(axes: dict[str, str]) -> tuple[str, str]:
    method = Method.model_validate(axes)
    return method.strategy, method.column


def _axis_values(table: TextTable, axis: str) -> list[str]:
    known = {value.casefold(): value for value in METHOD_VALUES.get(axis, ())}
    spelled: dict[str, str] = {}
    values = []
    for at, cell in enumerate(table.column(axis)):
        value = known.get(cell.casefold(), " ".join(unicodedata.normalize("NFC", unguard(cell)).split()))
        if spelled.setdefault(value.casefold(), value) != value:
            raise table.refuse(at, f"{axis} is spelled both {spelled[value.casefold()]!r} and {value!r}")
        values.append(value)
    if values[-1].casefold() in SUMMARY_WORDS and values.count(values[-1]) == 1 < len(values) - len(spelled):
        raise table.refuse(-1, f"{values[-1]!r} looks like a summary row, not a run. Remove it")
    if "" in values and len(spelled) > 1:
        raise table.refuse(values.index(""), f"{axis} is empty. Fill it in on every row, or leave it out of --by")
    return values
