"""Results from a table of published means and deviations."""

import itertools
import math
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.results.axes import cells_of, leaving_out, unrelated_to_means
from analysis.results.design import METHOD_VALUES, Design, Method
from analysis.results.exports import refuse_summary_rows
from analysis.results.scores import ONLY_DOMAIN, Results
from analysis.results.text_table import BLANKS, METRICS, Columns, TextTable

PAPER_RUNS = 20
MAX_RUNS = 10_000
NOT_ACCURACY = re.compile("time|second|duration|loss|error|epoch|param|memory|f1|auc")
Pairs = dict[str, tuple[str, str]]
"""The names of a column of means and of its column of deviations."""


def summary_columns(names: Collection[str]) -> Pairs:
    """Returns the pairs by what they measure. That is empty for a plain `mean` and `sd`."""
    return {
        (found[1] or found[2] or "").strip("_"): (name, deviation)
        for name in names
        if (found := re.fullmatch(r"(.*)mean|mean(_.+)", name))
        for word in ("std", "sd", "stdev", "stddev")
        if (deviation := f"{found[1] or ''}{word}{found[2] or ''}") in names
    }


def _chosen(origin: str, pairs: Pairs, columns: Columns) -> tuple[str, Pairs]:
    """Returns the name of the score, and its pair for each domain."""
    metric = columns.value or METRICS[0]
    for spelling in (metric, "acc") if metric == METRICS[0] else (metric,):
        named = {stem: re.fullmatch(rf"(?:(.+)_)?{re.escape(spelling)}", stem) for stem in pairs}
        if found := {one[1] or ONLY_DOMAIN: pairs[stem] for stem, one in named.items() if one and one[1] != "macro"}:
            return metric, {ONLY_DOMAIN: found[ONLY_DOMAIN]} if ONLY_DOMAIN in found else found
    if metric == METRICS[0] and pairs.keys() & {"", "target", columns.domain}:
        return metric, {stem or ONLY_DOMAIN: pair for stem, pair in pairs.items() if not NOT_ACCURACY.search(stem)}
    if len(pairs) == 1 and not columns.value:
        return next(iter(pairs)), {ONLY_DOMAIN: next(iter(pairs.values()))}
    raise ResultsError(f"{origin} has the means of {', '.join(pairs)}. Name one of them with --value.")


def read_summaries(table: TextTable, columns: Columns) -> Results:
    pairs, runs = summary_columns(table.columns), columns.n
    metric, summaries = _chosen(table.name, pairs, columns)
    refuse_summary_rows(table, next(iter(summaries.values()))[0])
    if {"pretrain", "adapt", "infer"} <= table.columns.keys():
        table = _from_paper_layout(table)
        runs = runs or (None if "n" in table.columns else PAPER_RUNS)
    if runs is None and "n" not in table.columns:
        raise ResultsError(f"{table.name} holds means and deviations. Give the number of runs behind each with --n.")
    counts = [float(runs)] * len(table.lines) if runs else table.numbers("n")
    not_axes = {*itertools.chain(*pairs.values()), "n", "row"}
    if not columns.by:
        table = leaving_out(table, unrelated_to_means(table, [name for name in table.columns if name not in not_axes]))
    cells, cell_of_row = cells_of(table, columns.by, not_axes)
    rows, planned = [], {}
    for at, (cell, count) in enumerate(zip(cell_of_row, counts, strict=True)):
        if cell in planned:
            raise table.refuse(at, f"a second row for {cells[cell].label}")
        if not (count.is_integer() and 2 <= count <= MAX_RUNS):
            raise table.refuse(at, f"a deviation needs from 2 to {MAX_RUNS:,} runs, not {count:g}")
        planned[cell] = list(range(int(count)))
    for domain, names in summaries.items():
        for at, (mean, deviation) in enumerate(zip(*map(table.numbers, names), strict=True)):
            if deviation < 0 or math.isnan(mean) != math.isnan(deviation):
                raise table.refuse(
                    at, f"{' and '.join(names)} must both be given, and the deviation cannot be negative"
                )
            # Welch's test, its interval and its effect size depend on a sample only through these three figures.
            ramp = np.linspace(-1, 1, int(counts[at]))
            stand_in = mean + deviation * ramp / ramp.std(ddof=1)
            rows += [(cell_of_row[at], seed, domain, score) for seed, score in enumerate(stand_in)]
    scores = pd.DataFrame(rows, columns=["cell", "seed", "domain", metric])
    notes = ["These are published means and deviations, not results of this tool.", *table.notes]
    return Results(
        Design(name=table.name, seeds=[], cells=cells, metric=metric),
        scores,
        paired=False,
        summarised=True,
        planned=planned,
        notes=notes,
    )


def _from_paper_layout(table: TextTable) -> TextTable:
    """The paper names a row by its three phases: `MN`, `MN-ADA`, `MNVM`."""
    phases = ("pretrain", "adapt", "infer")
    methods = [
        Method.model_validate(dict(zip(METHOD_VALUES, values, strict=True)))
        for values in itertools.product(*METHOD_VALUES.values())
    ]
    named = {(m.pretrain.casefold(), m.adapt.casefold(), m.normalization.casefold()): m for m in reversed(methods)}
    found = []
    for at, cells in enumerate(zip(*(table.columns[phase] for phase in phases), strict=True)):
        pretrain, adapt, infer = (
            "none" if cell.casefold() in BLANKS else cell.casefold().replace("–", "-") for cell in cells
        )
        if (pretrain, adapt, infer) not in named:
            raise table.refuse(at, f"{', '.join(cells)} is not a row of the paper's table")
        found.append(named[pretrain, adapt, infer])
    axes = {axis: [getattr(method, axis) for method in found] for axis in ("normalization", "adaptation", "applied")}
    return replace(table, columns=axes | table.without(phases).columns)
