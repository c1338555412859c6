"""Results from anyone's table. This module reads a row per run, and `summaries` reads published means."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.escaping import unguard
from analysis.results import exports
from analysis.results.averaging import axes_beyond
from analysis.results.axes import cells_of, leaving_out, unrelated_to_runs
from analysis.results.design import PARALLEL, PARALLEL_KEPT, TEST_SET, Cell, Design, Tuned
from analysis.results.own_csv import Row, design_of
from analysis.results.scores import (
    BUDGET,
    CAVEATS,
    CHOSEN,
    CONTROL,
    IDLE_AXES,
    LABEL,
    ONLY_DOMAIN,
    OPTIONAL_COLUMNS,
    TEST_RATIO,
    Results,
)
from analysis.results.summaries import read_summaries, summary_columns
from analysis.results.text_table import METRICS, Columns, TextTable


def is_header(names: set[str], columns: Columns) -> bool:
    return bool(exports.score_column(names, columns) or exports.seed_columns(names) or summary_columns(names))


def read_results(table: TextTable, columns: Columns) -> Results:
    if not table.lines:
        raise ResultsError(f"{table.name} has no rows below its header.")
    table = exports.with_deviations_apart(exports.a_row_per_run(table, columns))
    if score := exports.score_column(table.columns, columns):
        return _read_runs(table, columns, score)
    return read_summaries(table, columns)


def _read_runs(table: TextTable, columns: Columns, score: str) -> Results:
    metrics = (
        [name for name in METRICS if name in table.columns] if score == METRICS[0] and not columns.value else [score]
    )
    seed_column = columns.seed or exports.seed_column(table)
    table = exports.without_summary_rows(table, score, seed_column)
    table, unfinished = exports.with_finished_scores(table, metrics, seed_column, columns.by)
    not_axes = {*metrics, *METRICS, seed_column or "", "domain", "n", CAVEATS, CONTROL, IDLE_AXES}
    described = not_axes | {LABEL, *OPTIONAL_COLUMNS}
    is_ours = described.isdisjoint(columns.by) and _only_labels_cells(table, described)
    if is_ours:
        for name in columns.by:
            table.column(name)
        cells, cell_of_row = cells_of(table, (), described)
        averaged = axes_beyond(columns.by, list(cells[0].axes))
    else:
        if not columns.by:
            axes = [name for name in table.columns if name not in not_axes]
            # A run that was tried again would pass for a second run of its seed.
            finished = table.with_rows([row for row in range(len(table.lines)) if table.lines[row] not in unfinished])
            table = leaving_out(table, unrelated_to_runs(finished, axes, seed_column))
        averaged = _repeating_columns(table, columns.by, seed_column, not_axes) if columns.by and seed_column else []
        cells, cell_of_row = cells_of(table, [*columns.by, *averaged], not_axes)
    for cell, caveats in zip(cell_of_row, table.columns.get(CAVEATS, ()), strict=False):
        cells[cell].caveats = [mark.strip() for mark in caveats.casefold().split(";") if mark.strip()]
    domains = [name.casefold() for name in table.columns.get("domain", [ONLY_DOMAIN] * len(table.lines))]
    scores = pd.DataFrame({"cell": cell_of_row, "domain": domains} | {name: table.numbers(name) for name in metrics})
    scores["seed"] = _seeds(table, seed_column) if seed_column else scores.groupby(["cell", "domain"]).cumcount()

    run, has_failed = ["cell", "seed", "domain"], pd.Series([line in unfinished for line in table.lines])
    tried_again = has_failed & scores.loc[has_failed.sort_values(kind="stable").index].duplicated(run)
    scores = scores[~tried_again.sort_index()]
    if (repeated := scores.duplicated(run)).any():
        row = int(scores.index[repeated][0])
        raise table.refuse(
            row,
            (
                f"a second score for one seed of {cells[cell_of_row[row]].label}. Do the columns of --by tell the "
                "methods apart?"
            ),
        )
    seeds_of = {cell: sorted(set(own.tolist())) for cell, (_, own) in enumerate(scores.groupby("cell")["seed"])}
    seeds = sorted(set(scores["seed"].tolist()))
    if len(cells) > 1 and len(seeds) != 1 and all(len(own) == 1 for own in seeds_of.values()) and not columns.by:
        raise ResultsError(
            f"{table.name}: no two rows share their {', '.join(cells[0].axes)}. Name the columns that tell the "
            "methods apart with --by."
        )
    # Without a seed that two cells share, the runs are unrelated.
    paired = bool(seed_column) and (len(cells) == 1 or sum(map(len, seeds_of.values())) > len(seeds))
    design = Design(name=table.name, seeds=seeds, cells=cells, metric=metrics[0])
    if is_ours:
        design = design_of(table.name, seeds, _own_rows(table, cells, cell_of_row)) or design
        design.metric = "macro_accuracy" if domains[0] == ONLY_DOMAIN and "macro_accuracy" in metrics else design.metric
        design.cells = _with_own_columns(table, design.cells, cell_of_row)
    elif telling := [axis for axis in design.axes if axis in (TEST_SET, *averaged)]:
        names = [", ".join(f"{axis}={cell.axes[axis]}" for axis in telling) for cell in cells]
        design.cells = [cell.changed(test_set=name) for cell, name in zip(cells, names, strict=True)]
    design.averaged = averaged
    parallel = {
        at for at, cell in enumerate(cells) if PARALLEL in cell.caveats and PARALLEL not in design.cells[at].caveats
    }
    notes = [*design.legend, *[PARALLEL_KEPT] * bool(parallel), *table.notes]
    return Results(
        design,
        scores.reset_index(drop=True),
        paired,
        planned={} if paired else seeds_of,
        notes=notes,
        parallel=parallel,
    )


def _repeating_columns(table: TextTable, by: Sequence[str], seed_column: str, not_axes: set[str]) -> list[str]:
    """Returns the columns beside `by` that give one seed several scores, such as a fold, and so are averaged over.

    A column counts only if its values recur among the seeds, which a run's id or time does not.
    """
    keys = [*by, seed_column, *(["domain"] if "domain" in table.columns else [])]
    frame = pd.DataFrame(table.columns | {name: table.column(name) for name in keys})
    others = [name for name in table.columns if name not in {*not_axes, *by}]
    most_within_a_seed = frame.groupby(keys)[others].nunique().max() if others else pd.Series()
    return [name for name in others if 1 < most_within_a_seed[name] == frame[name].nunique()]


def _with_own_columns(table: TextTable, cells: list[Cell], cell_of_row: list[int]) -> list[Cell]:
    """Adds what a study's `results.csv` says of each cell's test set and search."""
    row_of = {cell: row for row, cell in enumerate(cell_of_row)}
    blank = [math.nan] * len(table.lines)
    ratios, budgets = (table.numbers(name) if name in table.columns else blank for name in (TEST_RATIO, BUDGET))
    names, choices = (table.columns.get(name, [""] * len(table.lines)) for name in (TEST_SET, CHOSEN))
    described = []
    for cell, row in ((cell, row_of[place]) for place, cell in enumerate(cells)):
        chosen = dict(choice.partition("=")[::2] for choice in choices[row].split("; "))
        tuned = Tuned(budget=int(budgets[row]), chosen=chosen) if budgets[row] > 0 else None
        ratio = ratios[row] if ratios[row] > 0 else None
        described.append(cell.changed(test_set=names[row], test_ratio=ratio, tuned=tuned))
    return described


def _only_labels_cells(table: TextTable, not_axes: set[str]) -> bool:
    """In a study's `results.csv` the column `cell` follows from the axes. In another table it may be an axis itself."""
    if not table.columns.keys() >= {LABEL, "seed", "domain"}:
        return False
    axes = [cells for name, cells in table.columns.items() if name not in {*not_axes, LABEL}]
    rows = set(zip(table.columns[LABEL], *axes, strict=True))
    return len(rows) == len({row[0] for row in rows}) == len({row[1:] for row in rows})


def _own_rows(table: TextTable, cells: list[Cell], cell_of_row: list[int]) -> list[Row]:
    row_of = {cell: row for row, cell in enumerate(cell_of_row)}

    def text(column: str, cell: int) -> str:
        return unguard(table.columns[column][row_of[cell]]) if column in table.columns else ""

    return [
        Row(cell.axes, text(LABEL, at), text(IDLE_AXES, at).split("; "), text(CONTROL, at))
        for at, cell in enumerate(cells)
    ]


def _seeds(table: TextTable, name: str) -> list[int]:
    cells = table.column(name)
    numeric = [re.fullmatch(r"(\d+)([.,]0*)?", cell) for cell in cells]
    if "" not in cells and not any(numeric):
        return [int(code) for code in pd.factorize(np.array(cells))[0]]
    if None in numeric:
        raise table.refuse(numeric.index(None), f"{name} {cells[numeric.index(None)]!r} is not a whole number")
    return [int(match[1]) for match in numeric if match]
