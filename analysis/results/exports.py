"""Brings the exports of trackers, and the tables of papers and spreadsheets, into the form that the readers take."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from analysis.errors import ResultsError
from analysis.results.text_table import BLANKS, METRICS, Columns, TextTable

SUMMARY_WORDS = ("total", "sum", "mean", "average", "avg", "median", "overall", "std", "sd", "stdev", "stddev")
SUMMARY = re.compile(rf"(.*[\s(])?({'|'.join(SUMMARY_WORDS)})[):.]?( of .*)?", re.IGNORECASE)
# These are the states and the columns of MLflow, Optuna, Weights & Biases and Ray Tune.
FINISHED = ("finished", "complete", "completed", "terminated", "succeeded", "success", "done", "ok")
UNFINISHED = (
    *("failed", "fail", "error", "crashed", "killed", "pruned", "stopped", "cancelled", "preempted", "preempting"),
    *("running", "scheduled", "waiting", "pending", "paused"),
)
PREFIX = r"(?:params?|parameters|config|metrics?|summary|user_attrs)[._/:]"
BOOKKEEPING = re.compile(
    r"(start|end)_time|duration|runtime|created|updated|datetime_\w+|(run|experiment|trial)_id|id|number|name|user|"
    r"source_(type|name)|artifact_uri|notes|sweep|hostname|tags(\..*)?|metrics\..*|system_attrs_.*"
)
SEED_COLUMN = re.compile(r"(?:(.+?)_)?(seed|run)_?(\d+)")
MEAN_AND_DEVIATION = re.compile(r"\$?([^±()$]+?)\s*(?:(?:±|\+/?-|\$?\\pm\$?)\s*([^$]+)|\(±?([^()]+)\))\$?")


def score_column(names: Collection[str], columns: Columns) -> str | None:
    """Returns the column that holds each run's score, if there is one."""
    if columns.value or METRICS[0] in names:
        return wanted if (wanted := columns.value or METRICS[0]) in names else None
    if {"number", "value", "state"} <= set(names):
        return "value"
    return next((name for name in sorted(names) if re.fullmatch(PREFIX + METRICS[0], name)), None)


def seed_column(table: TextTable) -> str | None:
    found = [name for name in table.columns if re.fullmatch(rf"({PREFIX})?(random_)?seed|random_state", name)]
    if len(found) > 1 and "seed" not in found:
        raise ResultsError(f"{table.name}: any of {', '.join(found)} could be the seed. Name one with --seed.")
    return "seed" if "seed" in found else next(iter(found), None)


def seed_columns(names: Collection[str]) -> list[re.Match[str]]:
    """Returns the columns of a table that has one for each seed."""
    found = [match for name in names if (match := SEED_COLUMN.fullmatch(name))]
    return found if len(found) > 1 else []


def a_row_per_run(table: TextTable, columns: Columns) -> TextTable:
    """Stacks the columns of a table that has one for each seed. Its means and deviations follow from those."""
    every = seed_columns(table.columns)
    if not every or score_column(table.columns, columns):
        return table
    names = list(dict.fromkeys(match[1] for match in every if match[1]))
    score = columns.value or (names[0] if len(names) == 1 else METRICS[0])
    if not (found := [match for match in every if (match[1] or score) == score]):
        raise ResultsError(f"{table.name} has the seeds of {', '.join(names)}. Name one of them with --value.")
    if columns.n not in (None, len(found)):
        raise ResultsError(f"--n is {columns.n}, but {table.name} has a column for each of {len(found)} runs.")
    refuse_summary_rows(table, found[0][0])
    derived = [name for name in table.columns if set(name.split("_")) & set(SUMMARY_WORDS)]
    rows = [row for row in range(len(table.lines)) for _ in found]
    stacked = table.without([*derived, *(match[0] for match in every)]).with_rows(rows)
    added = {score: [table.columns[match[0]][row] for row in range(len(table.lines)) for match in found]}
    if found[0][2] == "seed":
        added["seed"] = [match[3] for match in found] * len(table.lines)
    return replace(stacked, columns=stacked.columns | added)


def with_deviations_apart(table: TextTable) -> TextTable:
    """Turns a column of cells such as `61.3 ± 0.7` into one of means and one of deviations."""
    columns = {}
    for name, cells in table.columns.items():
        found = (MEAN_AND_DEVIATION.fullmatch(cell) for cell in cells if cell.casefold() not in BLANKS)
        are_pairs = (match and re.fullmatch(r"[-−]?[\d.,]+\s*%?", match[1]) for match in found)
        if not (next(are_pairs, None) and all(are_pairs)):
            columns[name] = cells
            continue
        parts = [MEAN_AND_DEVIATION.fullmatch(cell) for cell in cells]
        columns[f"{name}_mean"] = [match[1] if match else "" for match in parts]
        columns[f"{name}_sd"] = [match[2] or match[3] if match else "" for match in parts]
    return replace(table, columns=columns)


def without_summary_rows(table: TextTable, score: str, seed: str | None) -> TextTable:
    """Drops the rows that have a word such as `mean` and no seed. If that is not certain, the table is refused."""
    named = _named_as_summaries(table)
    if not any(named):
        return table
    if seed is None:
        refuse_summary_rows(table, score)
        return table
    seeds = table.column(seed)
    kept = [row for row, cell in enumerate(seeds) if not (SUMMARY.fullmatch(cell) or (named[row] and not cell))]
    if len(kept) == len(seeds):
        return table
    return table.with_rows(kept).noting(f"Summary rows were left out: {len(seeds) - len(kept):,}.")


def _named_as_summaries(table: TextTable) -> list[bool]:
    words = set(filter(SUMMARY.fullmatch, {cell for cells in table.columns.values() for cell in cells}))
    return [not words.isdisjoint(cells) for cells in zip(*table.columns.values(), strict=True)]


def refuse_summary_rows(table: TextTable, score: str) -> None:
    """Refuses a row that has a word such as `mean`, if its score is the mean or the sum of those above it."""
    start, scores = 0, table.numbers(score)
    for row in np.flatnonzero(_named_as_summaries(table)).tolist():
        above = scores[start:row]
        if len(above) > 1 and np.isclose(scores[row], [np.mean(above), np.sum(above)], rtol=1e-3).any():
            raise table.refuse(row, "this looks like a summary row, not a run. Remove it")
        start = row + 1


def with_finished_scores(
    table: TextTable, metrics: Sequence[str], seed: str | None, by: Sequence[str]
) -> tuple[TextTable, set[int]]:
    """Empties the scores of the runs that a tracker lists as unfinished, and returns their lines too."""
    named = (name for name in ("status", "state") if name in table.columns and name not in by)
    column = next((name for name in named if {*map(str.casefold, table.columns[name])} & {*FINISHED, *UNFINISHED}), "")
    if not column:
        return table, set()
    states = [cell.casefold() for cell in table.columns[column]]
    if unknown := [row for row, state in enumerate(states) if state not in (*FINISHED, *UNFINISHED)]:
        raise table.refuse(unknown[0], f"the {column} {states[unknown[0]]!r} does not say whether the run finished")
    unfinished = {line for line, state in zip(table.lines, states, strict=True) if state in UNFINISHED}
    if len(unfinished) == len(set(table.lines)):
        raise ResultsError(f"{table.name}: by its {column} column, no run has finished.")
    bookkeeping = [name for name in table.columns if BOOKKEEPING.fullmatch(name) and name not in (*metrics, *by, seed)]
    if by or table.columns.keys() - {column, *bookkeeping, *metrics, seed}:
        table = table.without(bookkeeping)
    blanked = {
        name: ["" if line in unfinished else cell for line, cell in zip(table.lines, table.columns[name], strict=True)]
        for name in metrics
    }
    table = replace(table, columns=table.columns | blanked).without([column])
    # A run that failed at once may have logged neither its seed nor its settings.
    needed = [*filter(None, [seed]), *(by or [name for name in table.columns if name not in metrics])]
    finished = [row for row, line in enumerate(table.lines) if line not in unfinished]
    filled = [cells for name in needed if (cells := table.column(name)) and all(cells[row] for row in finished)]
    placed = [row for row in range(len(table.lines)) if all(cells[row] for cells in filled)]
    note = f"Runs that did not finish count as missing, unless they were run again: {len(unfinished):,}."
    return table.with_rows(placed).noting(note) if unfinished else table, unfinished
