"""Two sets of results as one, in which the cells of the second are compared with those of the first."""

import pandas as pd

from analysis.errors import ResultsError
from analysis.results.design import Cell, Comparison, Design
from analysis.results.scores import Results


def merge(first: Results, second: Results, names: tuple[str, str], same_test_clips: bool = False) -> Results:
    """Each cell meets its namesake. If none has one and the test clips are the same, it meets all the other's."""
    sides = (first, second)
    places = [{cell.plain_label: at for at, cell in enumerate(side.design.cells)} for side in sides]
    family, against = f"{names[1]} against {names[0]}", {"study": names[0]}
    notes = list(dict.fromkeys([*first.notes, *second.notes]))
    if shared := [label for label in places[0] if label in places[1]]:
        kept = [(side, label) for label in shared for side in (0, 1)]
        comparisons = [Comparison(name=family, cells={"study": names[1]}, against=against)]
        if alone := len(places[0]) + len(places[1]) - 2 * len(shared):
            notes.append(f"Cells that only one of the two has are left out: {alone}.")
    elif same_test_clips:
        kept = [(side, label) for side in (0, 1) for label in places[side]]
        comparisons = [
            Comparison(name=family, cells={"study": names[1]}, against=against | {"cell": label}) for label in places[0]
        ]
    else:
        raise ResultsError(
            f"{names[0]} and {names[1]} have no cell in common. Other cells are compared only between two studies' "
            "folders that have the same test clips."
        )
    cells = []
    for number, label in kept:
        cell = sides[number].design.cells[places[number][label]]
        # Each side names its test sets by its own axes, so a cell takes the name that its namesake has too.
        namesakes = [one.design.cells[place[label]] for one, place in zip(sides, places, strict=True) if label in place]
        test_set = next(filter(None, (one.test_set for one in namesakes)), "")
        cells.append(Cell(aliases=[{"cell": label, "study": names[number]}], caveats=cell.caveats, test_set=test_set))

    scores, failed, diverged, planned, parallel = [], {}, {}, {}, set()
    common = sorted(set(first.design.seeds) & set(second.design.seeds))
    # A seed fixes the initial weights and the batch order in any study, so runs that share one are not independent.
    paired = first.paired and second.paired and len(common) > 1
    for number, side in enumerate(sides):
        moved = {places[number][label]: new for new, (of, label) in enumerate(kept) if of == number}
        rows = side.scores[side.scores["cell"].isin(moved) & (side.scores["seed"].isin(common) | (not paired))]
        scores.append(rows.assign(cell=rows["cell"].map(moved)))
        parallel |= {new for old, new in moved.items() if old in side.parallel}
        for old, new in moved.items():
            planned[new] = common if paired else side.planned.get(old, side.design.seeds)
            failed[new], diverged[new] = (
                gaps.get(old, set()) & set(planned[new]) for gaps in (side.failed, side.diverged)
            )
    if paired and first.design.seeds != second.design.seeds:
        notes.append(f"Only the {len(common)} seeds that both have are used.")
    design = Design(name=family, seeds=common, cells=cells, comparisons=comparisons, metric=first.design.metric)
    warnings = [f"in {name}, {text}" for name, side in zip(names, sides, strict=True) for text in side.data_warnings]
    summarised = first.summarised or second.summarised
    return Results(design, pd.concat(scores), paired, summarised, failed, diverged, planned, notes, parallel, warnings)
