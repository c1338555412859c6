"""What finished searches lead to: the study that tests their winners, and those winners as a study file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from analysis.results.design import PHASE, Comparison, Tuned
from analysis.results.search import WINNER, scored_by
from sweeps.config.combination import Combination
from sweeps.config.effects import Case, idle_settings
from sweeps.config.resolving import with_full_paths, written_seeds
from sweeps.config.study import Study
from sweeps.config.studyfile import as_yaml
from sweeps.recipes.base import Context
from sweeps.search.candidates import CellSearch

SIDE = "search"
"""On several splits, this axis tells the winners from the reference."""
Searches = Mapping[int, CellSearch]
"""Each search, by the place of its cell among the study's combinations."""


def final_study(study: Study, searches: Searches) -> Study:
    assert study.search
    if not study.search.has_reference:
        return replace(study, combinations=list(_tuned(study, searches)))
    if study.axes:
        references = [_on_side(combination, "Reference") for combination in study.combinations]
        winners = [_on_side(combination, "Winner") for combination in _tuned(study, searches)]
    else:
        only = searches[0]
        references = [replace(only.search.combination({}), name="Reference")]
        winners = [replace(only.search.combination(only.winning_values), name="Winner", caveats=only.winners_caveats)]
    cells, against = (_last_cell(side[0], study.averaged) for side in (winners, references))
    comparison = Comparison(name=WINNER, cells=cells, against=against)
    return replace(study, combinations=[*references, *winners], comparisons=[comparison], listed=True)


def _tuned(study: Study, searches: Searches) -> Iterator[Combination]:
    """Yields the study's combinations, each with its winner's settings if it has a search."""
    for place, combination in enumerate(study.combinations):
        if not (search := searches.get(place)):
            yield combination
            continue
        winner = search.search.combination(search.winning_values)
        yield replace(
            combination,
            config=winner.config,
            settings=winner.settings,
            caveats=search.winners_caveats,
            tuned=Tuned(budget=search.log.results.budget, chosen=winner.axes),
            untuned=combination.config,
        )


def _on_side(combination: Combination, name: str) -> Combination:
    return replace(combination, axes={SIDE: name.casefold()} | combination.axes, name=name, hidden=(SIDE,))


def _last_cell(combination: Combination, averaged: tuple[str, ...]) -> dict[str, str]:
    """The winner and the reference may end in different phases."""
    *_, phase = combination.config.chains(Context("fp32"))
    axes = {axis: value for axis, value in combination.axes.items() if axis not in averaged}
    return axes | ({PHASE: phase} if phase else {})


def winning_study(study: Study, searches: Searches) -> str:
    """Returns a study, as YAML, whose stages are those of the winners."""
    assert study.search
    first = next(iter(searches.values()))
    reader, results = first.search.reader, first.log.results
    cells: dict[str, dict[str, Any]] = {}
    for place, combination in enumerate(_tuned(study, searches)):
        idle = idle_settings(reader, combination.settings, [Case(combination.settings, combination.config)])
        unused = {part.origin for part in idle}
        used = {name: value for name, value in combination.settings.items() if name not in unused}
        shown = [f"{axis}={value}" for axis, value in combination.axes.items() if axis not in combination.hidden]
        name = ", ".join([*filter(None, [combination.name]), *shown]) or f"Cell {place + 1}"
        cells.setdefault(combination.config.fingerprint, {"name": name} | used)
    listed = with_full_paths(list(cells.values()), study)
    shared = {name: value for name, value in listed[0].items() if all(cell.get(name, ...) == value for cell in listed)}
    shared.pop("name", None)
    own = [{name: value for name, value in cell.items() if name not in shared} for cell in listed]

    head = {"name": f"{study.name[:90]}-winner", "seeds": written_seeds(study.seeds)}
    of_the_grid = ("name", "splits", "average", "baseline", "comparisons")
    header = {name: value for name, value in study.search.header.items() if name.split(".")[0] not in of_the_grid}
    best = results.best()
    assert best
    subject = f"Candidate {best.number} of {len(results.candidates)}" if len(own) == 1 else "Each cell's winner"
    caveats = dict.fromkeys(mark for search in searches.values() for mark in search.log.results.caveats)
    chosen_by = scored_by([search.log.results for search in searches.values()])
    marked = f" Marked: {', '.join(caveats)}." if caveats else ""
    return (
        f"# {subject}, chosen by {chosen_by}.{marked}\n# The next run writes this file again, so edit a copy.\n"
    ) + as_yaml(head | header | shared | ({"cells": own} if len(own) > 1 else {}))
