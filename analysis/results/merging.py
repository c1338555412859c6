"""Two sets of results as one, with each cell of the second compared with its namesake in the first."""

import pandas as pd

from analysis.errors import ResultsError
from analysis.results.design import Cell, Comparison, Design
from analysis.results.scores import Results


def merge(first: Results, second: Results, names: tuple[str, str]) -> Results:
    sides = (first, second)
    places = [{cell.plain_label: at for at, cell in enumerate(side.design.cells)} for side in sides]
    shared = [label for label in places[0] if label in places[1]]
    if not shared:
        raise ResultsError(f"{names[0]} and {names[1]} have no cell in common.")
    cells = [
        Cell(aliases=[{"cell": label, "study": name}], caveats=side.design.cells[place[label]].caveats)
        for label in shared
        for name, side, place in zip(names, sides, places, strict=True)
    ]
    scores, failed, diverged, planned, parallel = [], {}, {}, {}, set()
    common = sorted(set(first.design.seeds) & set(second.design.seeds))
    # A seed fixes the initial weights and the batch order in any study, so runs that share one are not independent.
    paired = first.paired and second.paired and len(common) > 1
    for offset, (side, place) in enumerate(zip(sides, places, strict=True)):
        moved = {place[label]: 2 * at + offset for at, label in enumerate(shared)}
        rows = side.scores[side.scores["cell"].isin(moved) & (side.scores["seed"].isin(common) | (not paired))]
        scores.append(rows.assign(cell=rows["cell"].map(moved)))
        parallel |= {new for old, new in moved.items() if old in side.parallel}
        for old, new in moved.items():
            planned[new] = common if paired else side.planned.get(old, side.design.seeds)
            failed[new], diverged[new] = (
                gaps.get(old, set()) & set(planned[new]) for gaps in (side.failed, side.diverged)
            )
    notes = list(dict.fromkeys([*first.notes, *second.notes]))
    if paired and first.design.seeds != second.design.seeds:
        notes.append(f"Only the {len(common)} seeds that both have are used.")
    if alone := len(places[0]) + len(places[1]) - 2 * len(shared):
        notes.append(f"Cells that only one of the two has are left out: {alone}.")
    comparison = Comparison(
        name=f"{names[1]} against {names[0]}", cells={"study": names[1]}, against={"study": names[0]}
    )
    design = Design(
        name=comparison.name, seeds=common, cells=cells, comparisons=[comparison], metric=first.design.metric
    )
    warnings = [f"in {name}, {text}" for name, side in zip(names, sides, strict=True) for text in side.data_warnings]
    summarised = first.summarised or second.summarised
    return Results(design, pd.concat(scores), paired, summarised, failed, diverged, planned, notes, parallel, warnings)
