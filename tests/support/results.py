"""Results made up for the tests of the analysis."""

import pandas as pd

from analysis.results.design import Cell, Design
from analysis.results.scores import Results


def results_of(axes, scores, **gaps):
    """`scores` maps axis values to one target accuracy per seed, or None where it is missing."""
    cells = [Cell(aliases=[dict(zip(axes, values, strict=True))]) for values in scores]
    rows = [
        (cell, seed, "target", value)
        for cell, own in enumerate(scores.values())
        for seed, value in enumerate(own)
        if value is not None
    ]
    design = Design(name="made-up", seeds=list(range(max(map(len, scores.values())))), cells=cells)
    return Results(design, pd.DataFrame(rows, columns=["cell", "seed", "domain", "accuracy"]), **gaps)
