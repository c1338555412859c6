"""Labels for the points of a scatter plot that cover neither each other nor a point."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from analysis.results.scores import Array

FONT_SIZE = 6.5
# In points.
GRID_STEP, MARKER_RADIUS, LEADER_FROM = 2.0, 2.5, 4.0
PADDING = np.array([2.0, 0.8])
CROSSING_COST = 60.0
LEADER_SAMPLES = 24
ROUNDS, NEAREST_PLACES = 3, 500


def label_points(axes: Axes, points: Array, labels: list[str]) -> None:
    """Each label takes the nearest free place, and a thin line ties a distant one to its point."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    pixels = figure.dpi / 72
    anchors = axes.transData.transform(points) / pixels
    low, high = axes.get_window_extent().get_points() / pixels
    grid = np.stack(np.meshgrid(*map(np.arange, low, high, (GRID_STEP, GRID_STEP))), axis=-1).reshape(-1, 2)
    texts = [
        axes.text(x, y, label, fontsize=FONT_SIZE, ha="center", va="center")
        for (x, y), label in zip(points, labels, strict=True)
    ]
    halves = np.array([np.array(text.get_window_extent().size) / pixels / 2 + PADDING for text in texts])

    crowding = np.exp(-np.linalg.norm(anchors[:, None] - anchors, axis=2) / 20).sum(axis=1)
    centres: dict[int, Array] = {}
    # Later rounds let each label move again, now that it can see all the others.
    for at in np.tile(np.argsort(-crowding, kind="stable"), ROUNDS).tolist():
        centres.pop(at, None)
        free = ((grid - halves[at] >= low) & (grid + halves[at] <= high)).all(axis=1)
        for anchor in anchors:
            free &= ~_inside(grid, anchor, halves[at] + MARKER_RADIUS)
        for other, centre in centres.items():
            free &= ~_inside(grid, centre, halves[at] + halves[other])
        if free.any():
            centres[at] = _cheapest(grid[free], at, anchors, halves, centres)

    to_data = axes.transData.inverted().transform
    for at, text in enumerate(texts):
        if at not in centres:
            text.remove()
            continue
        text.set_position(tuple(to_data(centres[at] * pixels)))
        leader = _leader(anchors[at], centres[at], halves[at])
        if np.linalg.norm(leader[-1] - leader[0]) > LEADER_FROM or crowding[at] > 1.5:
            axes.plot(
                *to_data(leader[[0, -1]] * pixels).T,
                color="#777777",
                linewidth=0.3,
                zorder=1,
                scalex=False,
                scaley=False,
            )


def _cheapest(places: Array, at: int, anchors: Array, halves: Array, centres: dict[int, Array]) -> Array:
    gaps = np.linalg.norm(np.maximum(np.abs(places - anchors[at]) - halves[at], 0), axis=1)
    nearest = np.argsort(gaps, kind="stable")[:NEAREST_PLACES]
    places, cost = places[nearest], gaps[nearest]
    leaders = _leader(anchors[at], places, halves[at])
    reach = np.abs(places - anchors[at]).max(axis=0) + halves[at]
    for other, centre in centres.items():
        ends = np.array([anchors[other], centre]) - anchors[at]
        # A label and its line cannot be crossed if they lie wholly beyond one side of where this one may go.
        if ((ends - halves[other] > reach).all(axis=0) | (ends + halves[other] < -reach).all(axis=0)).any():
            continue
        cost += CROSSING_COST * _inside(leaders, centre, halves[other]).any(axis=0)
        theirs = _leader(anchors[other], centre, halves[other])
        cost += CROSSING_COST * _inside(theirs[:, None], places, halves[at]).any(axis=0)
    others = np.delete(anchors, at, axis=0)
    for anchor in others[(np.abs(others - anchors[at]) < reach + MARKER_RADIUS).all(axis=1)]:
        cost += CROSSING_COST / 4 * _inside(leaders, anchor, np.full(2, MARKER_RADIUS)).any(axis=0)
    best: Array = places[cost.argmin()]
    return best


def _leader(anchor: Array, centres: Array, half: Array) -> Array:
    """Points along the line from an anchor to the nearest edge of each label."""
    return np.linspace(anchor, np.clip(anchor, centres - half, centres + half), LEADER_SAMPLES)


def _inside(points: Array, centre: Array, half: Array) -> NDArray[np.bool_]:
    across, up = (np.abs(points[..., axis] - centre[..., axis]) < half[axis] for axis in (0, 1))
    inside: NDArray[np.bool_] = across & up
    return inside
