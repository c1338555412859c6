"""Figure 2 of the paper: each strategy's target accuracy, device-independent against device-dependent."""

import itertools
import textwrap
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from analysis.analyse import Analysis
from analysis.figures.labels import label_points
from analysis.figures.style import COLUMN, GREY, colour_of, drawn, new_figure
from analysis.results.design import ADAPTATIONS, NORMALIZATIONS, PHASE, PHASES, SETTINGS, Method
from analysis.results.scores import Arm
from analysis.stats.families import Matcher
from analysis.stats.ttests import ALPHA
from analysis.wording import number

MARKERS = dict(zip(ADAPTATIONS, "os^", strict=True))
OTHER_MARKERS = "PXv*<>phd8+x1234"
MAX_LABELS = 30
LEGEND_CHARACTERS = 70


class Point(NamedTuple):
    label: str
    method: Method
    x: Arm
    y: Arm


def strategies_figure(analysis: Analysis) -> Figure | None:
    """A study without both settings gets source against target accuracy, and one with phases gets those."""
    points, unit = _by_setting(analysis), " (%)" if "accuracy" in analysis.measure and not analysis.small_scale else ""
    titles = [f"{analysis.measure.capitalize()}, device-{setting}{unit}" for setting in SETTINGS]
    by_setting = bool(points)
    if analysis.design.phased:
        points, titles = _by_phase(analysis), [f"{analysis.measure.capitalize()}, {phase}{unit}" for phase in PHASES]
    elif not by_setting:
        points = _by_domain(analysis)
        titles = [f"Source {analysis.metric.replace('_', ' ')}{unit}", analysis.measure.capitalize() + unit]
    if not points:
        return None

    figure = new_figure(COLUMN, 4.1, analysis.figure_notes)
    axes = figure.add_subplot()
    if by_setting:
        axes.set_title(_without_statistics(analysis), fontsize=7, loc="left")
    places = np.array([(point.x.mean, point.y.mean) for point in points])
    markers = _markers([point.method for point in points])
    for point, (x, y) in zip(points, places, strict=True):
        colour = colour_of(point.method.normalization)
        axes.errorbar(
            x,
            y,
            _half_interval(point.y),
            _half_interval(point.x),
            "none",
            ecolor=colour,
            elinewidth=0.4,
            alpha=0.45,
            zorder=1,
        )
        axes.plot(
            x,
            y,
            markers[point.method.adaptation],
            color=colour,
            markersize=4,
            markeredgewidth=0.8,
            markerfacecolor="white" if point.method.late else colour,
        )
    if analysis.design.phased:
        # So that the diagonal is in view.
        axes.update_datalim(places[:, ::-1])
    axes.margins(0.1, 0.08)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel=titles[0], ylabel=titles[1])
    if analysis.design.phased:
        axes.axline((places[0, 0],) * 2, slope=1, color=GREY, linewidth=0.6)
    if analysis.design.cells[0].method:
        _legend(figure, [point.method for point in points])
    labelled = np.argsort(-analysis.sign * places[:, 1], kind="stable")[:MAX_LABELS]
    daggers = [" †" if point.x.missing or point.y.missing else "" for point in points]
    label_points(axes, places[labelled], [drawn(points[at].label) + daggers[at] for at in labelled])
    return figure


def _half_interval(arm: Arm) -> float:
    """Returns half the width of the 95% interval of an arm's mean."""
    return float(stats.t.ppf(1 - ALPHA / 2, arm.n - 1) * stats.sem(arm.values)) if arm.n > 1 else 0


def _by_setting(analysis: Analysis) -> list[Point]:
    rows: dict[str, tuple[Method, dict[str, Arm]]] = {}
    for cell, arm in zip(analysis.design.cells, analysis.arms, strict=True):
        if cell.method and arm.n and not analysis.design.listed:
            rows.setdefault(cell.label.replace(cell.plain_label, cell.row_label, 1), (cell.method, {}))[1][
                cell.method.column
            ] = arm
    return [
        Point(label, method, arms[SETTINGS[0]], arms[SETTINGS[1]])
        for label, (method, arms) in rows.items()
        if len(arms) == 2
    ]


def _by_phase(analysis: Analysis) -> list[Point]:
    cells, arms = analysis.design.cells, analysis.arms
    return [
        Point(cells[after].row_label, Method(), arms[before], arms[after])
        for after, before in Matcher(analysis.design).pairs({PHASE: PHASES[1]}, {PHASE: PHASES[0]})
        if arms[before].n and arms[after].n
    ]


def _without_statistics(analysis: Analysis) -> str:
    """These strategies have no setting. As points they would lie far off, and squeeze all others into a corner."""
    means = [
        f"{drawn(arm.label)} {number(arm.mean, analysis.digits)}{' †' if arm.missing else ''}"
        for cell, arm in zip(analysis.design.cells, analysis.arms, strict=True)
        if cell.method and not cell.method.has_setting and arm.n
    ]
    return "\n".join(["In either setting:", *textwrap.wrap("; ".join(means), 60, max_lines=3)]) if means else ""


def _by_domain(analysis: Analysis) -> list[Point]:
    if "source" not in analysis.results.domains or analysis.domain == "source":
        return []
    sources = analysis.results.arms("source", analysis.metric)
    return [
        Point(cell.label, cell.method or Method(), source, target)
        for cell, source, target in zip(analysis.design.cells, sources, analysis.arms, strict=True)
        if source.n and target.n
    ]


def _markers(methods: list[Method]) -> dict[str, str]:
    """Gives each adaptation a marker: the paper's its own, and the others the next in turn."""
    names = dict.fromkeys(method.adaptation for method in methods)
    numbers = (f"${number}$" for number in itertools.count(1))
    others = zip((name for name in names if name not in MARKERS), itertools.chain(OTHER_MARKERS, numbers), strict=False)
    return {name: marker for name, marker in MARKERS.items() if name in names} | dict(others)


def _legend(figure: Figure, methods: list[Method]) -> None:
    def key(label: str, marker: str, colour: str, face: str) -> Line2D:
        return Line2D(
            [], [], label=label, marker=marker, color=colour, markerfacecolor=face, markersize=4, linestyle=""
        )

    used = dict.fromkeys(method.normalization for method in methods)
    keys = [
        key("raw" if name == "none" else drawn(name), "D", colour_of(name), colour_of(name))
        for name in dict.fromkeys([*NORMALIZATIONS, *used])
        if name in used
    ]
    for name, marker in _markers(methods).items():
        keys.append(key("not adapted" if name == "none" else drawn(name), marker, GREY, GREY))
    if any(method.late for method in methods):
        keys.append(key("+ at inference", "s", GREY, "white"))
    columns = min(5, max(1, LEGEND_CHARACTERS // max(len(str(key.get_label())) for key in keys)))
    figure.legend(handles=keys, loc="outside lower center", ncols=columns, handletextpad=0, columnspacing=0.5)
