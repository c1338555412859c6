"""Figures with one row per cell or test: every seed as a dot, and differences with their intervals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.analyse import Analysis
from analysis.figures.style import COLOURS, COLUMN, GREY, colour_of, drawn, new_figure
from analysis.stats.ttests import Contrast

MAX_ROWS = 100
ROW_HEIGHT = 0.135
# In characters. Longer labels would leave a column's width no room for the data.
NARROW_LABEL = 36


def seeds_figure(analysis: Analysis) -> Figure | None:
    cells = [at for at in analysis.row_order if analysis.arms[at].n]
    if not cells or analysis.results.summarised:
        return None
    figure, axes = _rows(analysis, [analysis.arms[at].label for at in cells], analysis.measure.capitalize())
    arms = [analysis.arms[at] for at in cells[:MAX_ROWS]]
    methods = [analysis.design.cells[at].method for at in cells[:MAX_ROWS]]
    colours = np.repeat(
        [colour_of(method.normalization) if method else COLOURS[2] for method in methods], [arm.n for arm in arms]
    )
    scores = np.concatenate([arm.values for arm in arms])
    heights = np.concatenate([row + np.linspace(-0.22, 0.22, arm.n + 2)[1:-1] for row, arm in enumerate(arms)])
    diverged = np.array([seed in arm.diverged for arm in arms for seed in arm.scores])
    for colour in dict.fromkeys(colours.tolist()):
        dots, crosses = (colours == colour) & ~diverged, (colours == colour) & diverged
        axes.plot(scores[dots], heights[dots], "o", color=colour, markersize=2.2, alpha=0.75, markeredgewidth=0)
        axes.plot(scores[crosses], heights[crosses], "x", color=colour, markersize=3, markeredgewidth=0.6)
    rows = np.arange(len(arms))
    axes.vlines([arm.values.mean() for arm in arms], rows - 0.38, rows + 0.38, color="black", linewidth=0.7, zorder=3)
    return figure


def differences_figure(analysis: Analysis, tests: list[Contrast], labels: list[str], title: str) -> Figure | None:
    known = [(test, label) for test, label in zip(tests, labels, strict=True) if test.difference is not None]
    if not known:
        return None
    figure, axes = _rows(analysis, [label for _, label in known], title)
    axes.axvline(0, color=GREY, linewidth=0.6)
    spans = [(one.bootstrap_low, one.bootstrap_high, one.ci_low, one.ci_high) for one, _ in known[:MAX_ROWS]]
    rows, ends = np.arange(len(spans)), np.ma.masked_invalid(np.array(spans, dtype=np.float64).T)
    axes.hlines(rows, ends[0], ends[1], color=COLOURS[1], linewidth=3, alpha=0.45)
    axes.hlines(rows, ends[2], ends[3], color=COLOURS[2], linewidth=0.9)
    faces = [COLOURS[2] if test.significant else "white" for test, _ in known[:MAX_ROWS]]
    differences = [test.difference or 0 for test, _ in known[:MAX_ROWS]]
    axes.scatter(differences, rows, 9, faces, edgecolors=COLOURS[2], linewidths=0.7, zorder=3)
    return figure


def _rows(analysis: Analysis, labels: list[str], title: str) -> tuple[Figure, Axes]:
    shown = labels[:MAX_ROWS]
    notes = [
        *analysis.figure_notes,
        *([f"The first {MAX_ROWS} of {len(labels):,} rows."] if len(shown) < len(labels) else []),
    ]
    figure = new_figure(
        COLUMN if max(map(len, shown)) <= NARROW_LABEL else 1.5 * COLUMN, 0.8 + ROW_HEIGHT * len(shown), notes
    )
    axes = figure.add_subplot()
    axes.set_yticks(range(len(shown)), map(drawn, shown), fontsize=6.5)
    axes.tick_params(axis="y", left=False)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=4)
    axes.grid()
    figure.supxlabel(drawn(title), fontsize=8)
    return figure, axes
