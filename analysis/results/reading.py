"""Results from anyone's table: one row per run, or published means and deviations."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.errors import ResultsError
from analysis.escaping import unguard
from analysis.results.averaging import axes_beyond
from analysis.results.design import METHOD_VALUES, PARALLEL, PARALLEL_KEPT, TEST_SET, Cell, Design, Method, Tuned
from analysis.results.own_csv import Row, design_of
from analysis.results.scores import (
    BUDGET,
    CAVEATS,
    CHOSEN,
    CONTROL,
    IDLE_AXES,
    LABEL,
    OPTIONAL_COLUMNS,
    TEST_RATIO,
    Results,
)

METRICS = ("accuracy", "macro_accuracy", "log_loss")
ONLY_DOMAIN = "all"
PAPER_RUNS = 20
MAX_RUNS = 10_000
SUMMARY_WORDS = ("total", "sum", "mean", "average")
BLANKS = ("", "nan", "na", "n/a", "#n/a", "none", "null", "-", "–")


@dataclass(frozen=True)
class Columns:
    """Which columns hold what, by lower-case name."""

    value: str | None = None
    seed: str | None = None
    by: Sequence[str] = ()
    n: int | None = None

    def is_header(self, names: set[str]) -> bool:
        return (self.value or METRICS[0]) in names or (not self.value and bool(_summary_columns(names)))


@dataclass(frozen=True)
class TextTable:
    name: str
    lines: list[int]
    columns: dict[str, list[str]]

    def refuse(self, row: int, problem: str) -> ResultsError:
        return ResultsError(f"{self.name}, line {self.lines[row]}: {problem}.")

    def column(self, name: str) -> list[str]:
        if name not in self.columns:
            raise ResultsError(f"{self.name} has no column {name!r}. It has: {', '.join(self.columns)}.")
        return self.columns[name]

    def numbers(self, name: str) -> list[float]:
        """Blanks become NaN. A comma is a decimal mark, unless it could be separating thousands."""
        cells = [re.sub(r"[\s%']", "", cell).replace("−", "-") for cell in self.column(name)]
        commas = [at for at, cell in enumerate(cells) if "," in cell]
        grouped = name not in METRICS and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[at]) for at in commas)
        if commas and (grouped or any("." in cell for cell in cells)):
            raise self.refuse(
                commas[0], f"the comma in {name} {cells[commas[0]]!r} is ambiguous. Write numbers as 1234.5"
            )
        marked = [cell.endswith("%") for cell in self.column(name) if cell.casefold() not in BLANKS]
        if any(marked) and not all(marked):
            row = next(at for at, cell in enumerate(self.column(name)) if cell.endswith("%"))
            raise self.refuse(row, f"only some values of {name} have a % sign, so their units may differ")
        numbers = []
        for at, cell in enumerate(cells):
            try:
                numbers.append(math.nan if cell.casefold() in BLANKS else float(cell.replace(",", ".")))
            except ValueError:
                numbers.append(math.inf)
            if math.isinf(numbers[-1]):
                raise self.refuse(at, f"{name} {cell!r} is not a finite number")
        return numbers


def read_results(table: TextTable, columns: Columns) -> Results:
    if not table.lines:
        raise ResultsError(f"{table.name} has no rows below its header.")
    if (columns.value or METRICS[0]) in table.columns:
        return _read_runs(table, columns)
    return _read_summaries(table, columns)


def _read_runs(table: TextTable, columns: Columns) -> Results:
    metrics = [columns.value] if columns.value else [name for name in METRICS if name in table.columns]
    seed_column = columns.seed or ("seed" if "seed" in table.columns else None)
    not_axes = {*metrics, *METRICS, seed_column or "", "domain", "n", CAVEATS, CONTROL, IDLE_AXES}
    described = not_axes | {LABEL, *OPTIONAL_COLUMNS}
    is_ours = described.isdisjoint(columns.by) and _only_labels_cells(table, described)
    if is_ours:
        for name in columns.by:
            table.column(name)
        cells, cell_of_row = _cells(table, (), described)
        averaged = axes_beyond(columns.by, list(cells[0].axes))
    else:
        averaged = _repeating_columns(table, columns.by, seed_column, not_axes) if columns.by and seed_column else []
        cells, cell_of_row = _cells(table, [*columns.by, *averaged], not_axes)
    for cell, caveats in zip(cell_of_row, table.columns.get(CAVEATS, ()), strict=False):
        cells[cell].caveats = [mark.strip() for mark in caveats.casefold().split(";") if mark.strip()]
    domains = [name.casefold() for name in table.columns.get("domain", [ONLY_DOMAIN] * len(table.lines))]
    scores = pd.DataFrame({"cell": cell_of_row, "domain": domains} | {name: table.numbers(name) for name in metrics})
    scores["seed"] = _seeds(table, seed_column) if seed_column else scores.groupby(["cell", "domain"]).cumcount()

    if (repeated := scores.duplicated(["cell", "seed", "domain"])).any():
        row = int(repeated.argmax())
        raise table.refuse(
            row,
            (
                f"a second score for one seed of {cells[cell_of_row[row]].label}. Do the columns of --by tell the "
                "methods apart?"
            ),
        )
    seeds_of = {
        cell: sorted(set(scores["seed"][rows].tolist()))
        for cell, rows in enumerate(scores.groupby("cell").indices.values())
    }
    seeds = sorted(set(scores["seed"].tolist()))
    if len(cells) > 1 and len(seeds) != 1 and all(len(own) == 1 for own in seeds_of.values()) and not columns.by:
        raise ResultsError(
            f"{table.name}: no two rows share their {', '.join(cells[0].axes)}. Name the columns that tell the "
            "methods apart with --by."
        )
    # Without a seed that two cells share, the runs are unrelated.
    paired = bool(seed_column) and (len(cells) == 1 or sum(map(len, seeds_of.values())) > len(seeds))
    design = Design(name=table.name, seeds=seeds, cells=cells)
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
    notes = [*design.legend, *[PARALLEL_KEPT] * bool(parallel)]
    return Results(design, scores, paired, planned={} if paired else seeds_of, notes=notes, parallel=parallel)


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


def _summary_columns(names: set[str] | dict[str, list[str]]) -> dict[str, tuple[str, str]]:
    """Domain → its columns of means and of deviations."""
    return {
        name.removesuffix("mean").rstrip("_") or ONLY_DOMAIN: (name, deviation)
        for name in names
        if name.endswith("mean")
        for deviation in (name.removesuffix("mean") + ending for ending in ("std", "sd"))
        if deviation in names
    }


def _read_summaries(table: TextTable, columns: Columns) -> Results:
    summaries, runs = _summary_columns(table.columns), columns.n
    if {"pretrain", "adapt", "infer"} <= table.columns.keys():
        table = _from_paper_layout(table)
        runs = runs or (None if "n" in table.columns else PAPER_RUNS)
    if runs is None and "n" not in table.columns:
        raise ResultsError(f"{table.name} holds means and deviations. Give the number of runs behind each with --n.")
    counts = [float(runs)] * len(table.lines) if runs else table.numbers("n")
    cells, cell_of_row = _cells(table, columns.by, {*itertools.chain(*summaries.values()), "n", "row"})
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
    scores = pd.DataFrame(rows, columns=["cell", "seed", "domain", METRICS[0]])
    notes = ["These are published means and deviations, not results of this tool."]
    return Results(
        Design(name=table.name, seeds=[], cells=cells),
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
    return TextTable(
        table.name, table.lines, axes | {name: cells for name, cells in table.columns.items() if name not in phases}
    )


def _cells(table: TextTable, by: Sequence[str], not_axes: set[str]) -> tuple[list[Cell], list[int]]:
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
