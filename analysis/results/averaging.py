"""Results averaged over some axes, such as the splits. Each seed gets its mean, so tests still pair by seed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from analysis.errors import ResultsError
from analysis.results.design import METHOD_VALUES, PHASE, Cell, Design, Tuned, with_test_sets
from analysis.results.scores import Results

Axes = dict[str, str]


@dataclass(frozen=True)
class Averaged:
    results: Results
    members: list[tuple[int, ...]]
    """For each of its cells, the places of the cells that it is the mean of."""


def average(results: Results, axes: Sequence[str]) -> Averaged:
    """A seed has a mean only if it has a score in every cell that is averaged."""
    design = results.design
    if not axes:
        return Averaged(results, [(place,) for place in range(len(design.cells))])
    groups = _groups(design, axes)
    members = list(groups)
    membership = pd.DataFrame(
        [(group, cell, len(cells)) for group, cells in enumerate(members) for cell in cells],
        columns=["group", "cell", "cells"],
    )
    rows = results.scores.merge(membership, on="cell")
    metrics = [name for name in results.scores.columns if name not in ("cell", "seed", "domain", "n")]
    scored = rows.dropna(subset=metrics, how="all")
    whole = scored[scored.groupby(["group", "seed"])["cell"].transform("nunique") == scored["cells"]]
    by_seed = whole.groupby(["group", "seed", "domain"], sort=False)[metrics]
    # A device is averaged over the test sets that have it, and is missing if one of those lacks its score.
    means = by_seed.mean().where(by_seed.count().eq(by_seed.size(), axis=0))
    if "n" in rows.columns:
        means["n"] = whole.groupby(["group", "seed", "domain"], sort=False)["n"].sum()

    def united(by_cell: dict[int, set[int]]) -> dict[int, set[int]]:
        return {group: set().union(*(by_cell.get(cell, ()) for cell in cells)) for group, cells in enumerate(members)}

    planned = united({cell: set(seeds) for cell, seeds in results.planned.items()})
    averaged = replace(
        results,
        design=_design(design, axes, groups),
        scores=means.reset_index().rename(columns={"group": "cell"}),
        failed=united(results.failed),
        diverged=united(results.diverged),
        planned={group: sorted(seeds) for group, seeds in planned.items() if seeds},
        notes=[*results.notes, _note(design, axes)],
        parallel={group for group, cells in enumerate(members) if results.parallel.intersection(cells)},
    )
    return Averaged(averaged, members)


def axes_beyond(by: Sequence[str], axes: Sequence[str]) -> list[str]:
    """Returns the axes to average over if only those of `by` are to tell cells apart. Phases always stay apart."""
    if strangers := [name for name in by if name not in axes]:
        raise ResultsError(f"--by: {strangers[0]} is not an axis of these results ({', '.join(axes)}).")
    return [axis for axis in axes if by and axis not in (*by, PHASE)]


def _without(values: Axes, axes: Collection[str]) -> Axes:
    return {axis: value for axis, value in values.items() if axis not in axes}


def _groups(design: Design, axes: Sequence[str]) -> dict[tuple[int, ...], list[Axes]]:
    """Returns each set of cells that is averaged, with every combination of the other axes that gives it."""
    cells_of: dict[tuple[tuple[str, str], ...], dict[int, None]] = {}
    for place, cell in enumerate(design.cells):
        for alias in cell.aliases:
            cells_of.setdefault(tuple(_without(alias, axes).items()), {})[place] = None
    groups: dict[tuple[int, ...], list[Axes]] = {}
    for values, places in cells_of.items():
        groups.setdefault(tuple(places), []).append(dict(values))
    return groups


def _design(design: Design, axes: Sequence[str], groups: dict[tuple[int, ...], list[Axes]]) -> Design:
    places = {frozenset(members): group for group, members in enumerate(groups)}
    cells = []
    for members, aliases in groups.items():
        parts = [design.cells[member] for member in members]
        # A part that is shared with another group may be named after that one.
        named = [part for part in parts if _without(part.axes, axes) in aliases] or parts
        first = named[0]
        cells.append(
            first.changed(
                aliases=aliases,
                name=first.name if all(part.name == first.name for part in named) else None,
                method=None if METHOD_VALUES.keys() & axes else first.method,
                caveats=list(dict.fromkeys(mark for part in parts for mark in part.caveats)),
                derived_columns=dict(set.intersection(*(set(part.derived_columns.items()) for part in parts))),
                control=places.get(frozenset(-1 if part.control is None else part.control for part in parts)),
                tuned=joined_tuning(named),
                test_ratio=None,
            )
        )
    keys = [frozenset(design.cells[member].test_set for member in members) for members in groups]
    kept = [one for one in design.comparisons if {*one.cells, *one.against}.isdisjoint(axes)]
    changes = {"cells": with_test_sets(cells, keys), "baseline": _without(design.baseline, axes), "comparisons": kept}
    return design.model_copy(update=changes | {"phased": design.phased and PHASE not in axes, "averaged": []})


def joined_tuning(cells: Sequence[Cell]) -> Tuned | None:
    """Describes the searches of several cells as one. If they chose several numbers, it gives their range."""
    if not (tuned := [cell.tuned for cell in cells if cell.tuned]):
        return None
    chosen = {}
    for name in dict.fromkeys(name for one in tuned for name in one.chosen):
        texts = list(dict.fromkeys(one.chosen[name] for one in tuned if name in one.chosen))
        try:
            chosen[name] = " to ".join(dict.fromkeys([min(texts, key=float), max(texts, key=float)]))
        except ValueError:
            chosen[name] = " or ".join(texts)
    return Tuned(budget=max(one.budget for one in tuned), chosen=chosen)


def _note(design: Design, axes: Sequence[str]) -> str:
    sizes = [len({alias[axis] for cell in design.cells for alias in cell.aliases}) for axis in axes]
    over = " and ".join(
        f"{axis} ({size} value{'' if size == 1 else 's'})" for axis, size in zip(axes, sizes, strict=True)
    )
    return f"A seed's score is its mean over {over}, so a test over the seeds covers only those."
