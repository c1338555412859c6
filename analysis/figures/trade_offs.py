"""The score against what it takes: the share of the training labels, and the network's MACs."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, NullLocator

from analysis.analyse import Analysis
from analysis.figures.style import COLOURS, COLUMN, drawn, new_figure
from analysis.results.evidence import Evidence

SHARE = "data.fraction"
MARKERS = "os^Dv"
MAX_LINES = 14
Lines = dict[str, list[tuple[float, int]]]
"""Each line's points by its label. A point is a place on the horizontal axis, with its cell."""


def shares_figure(analysis: Analysis) -> Figure | None:
    """Draws a line through the cells that differ in their share alone."""
    lines: Lines = defaultdict(list)
    for place in analysis.row_order:
        cell = analysis.design.cells[place]
        if analysis.arms[place].n and (share := cell.axes.get(SHARE, "")).replace(".", "", 1).isdecimal():
            lines[cell.label.replace(f", {SHARE}={share}", "")].append((100 * float(share), place))
    shares = sorted({share for points in lines.values() for share, _ in points})
    if len(shares) < 2:
        return None
    figure, axes = _plot(analysis, lines, "Share of the training labels (%)")
    axes.set_xticks(shares, [f"{share:g}" for share in shares])
    axes.xaxis.set_minor_locator(NullLocator())
    return figure


def cost_figure(analysis: Analysis, evidence: Evidence) -> Figure | None:
    """Draws a line through the cells that differ in the network's settings alone."""
    lines: Lines = defaultdict(list)
    for place in (place for place in analysis.row_order if place in evidence.cells and analysis.arms[place].n):
        label = analysis.design.cells[place].label
        for axis, value in analysis.design.cells[place].extras.items():
            label = label.replace(f", {axis}={value}", "") if axis.startswith("model.") else label
        lines[label].append((evidence.cells[place].macs, place))
    if len({macs for points in lines.values() for macs, _ in points}) < 2:
        return None
    figure, axes = _plot(analysis, lines, "MACs per clip")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_minor_formatter(EngFormatter() if high < 6 * low else NullFormatter())
    return figure


def _plot(analysis: Analysis, lines: Lines, title: str) -> tuple[Figure, Axes]:
    shown = list(lines.items())[:MAX_LINES]
    cut = [f"The first {MAX_LINES} of {len(lines):,} lines."] if len(lines) > MAX_LINES else []
    figure = new_figure(COLUMN, 2.6 + 0.12 * len(shown), [*analysis.figure_notes, *cut])
    axes = figure.add_subplot(xscale="log", xlabel=title, ylabel=drawn(analysis.measure.capitalize()))
    for number, (label, points) in enumerate(shown):
        places, arms = zip(*((place, analysis.arms[cell]) for place, cell in sorted(points)), strict=True)
        axes.errorbar(
            places,
            [arm.values.mean() for arm in arms],
            [arm.sd or 0 for arm in arms],
            label=drawn(label),
            color=COLOURS[number % len(COLOURS)],
            marker=MARKERS[number % len(MARKERS)],
            markersize=3,
            elinewidth=0.6,
            capsize=1.5,
        )
    axes.grid()
    figure.legend(loc="outside lower center")
    return figure, axes
