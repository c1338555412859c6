"""Figures of a search: scores over two settings, and the best score against the budget."""

import itertools
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from analysis.figures.style import COLOURS, COLUMN, drawn, new_figure
from analysis.results.search import SearchResults, with_the_studys_objective

MAX_STEPS, BINS, MAX_SEARCHES = 16, 6, 14
TITLES = {"model.damping": "Damping λ", "model.rho": "Receptive field in frames (ρ)"}


class Scale(NamedTuple):
    labels: list[str]
    places: list[int]
    """By candidate."""


def heat_map(search: SearchResults, notes: list[str]) -> Figure | None:
    """λ × receptive field where both are searched, else the first two settings."""
    names = sorted(search.reference, key=lambda name: [*TITLES, name].index(name))[:2]
    if len(names) < 2 or not (best := search.best()):
        return None
    across, up = (_scale(search, name) for name in names)
    totals, counts = np.zeros((2, len(up.labels), len(across.labels)))
    for one, row, column in zip(search.candidates, up.places, across.places, strict=True):
        totals[row, column] += sum(one.scores)
        counts[row, column] += len(one.scores)
    means = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)

    figure = new_figure(COLUMN, 1.5 + 0.2 * len(up.labels), notes)
    axes = figure.add_subplot(facecolor="#F2F2F2", title=drawn(search.cell))
    image = axes.imshow(means, cmap="viridis_r" if search.lower_is_better else "viridis", origin="lower", aspect="auto")
    figure.colorbar(image, label=search.measure.capitalize())
    for row, column in np.argwhere(counts).tolist():
        light = sum(image.to_rgba(np.array(means[row, column]))[:3]) > 1.5
        winning = (row, column) == (up.places[best.number - 1], across.places[best.number - 1])
        text = f"{means[row, column]:.3g}{'*' * winning}"
        axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color="black" if light else "white")
    axes.set_xticks(range(len(across.labels)), map(drawn, across.labels), fontsize=6.5, rotation=30, ha="right")
    axes.set_yticks(range(len(up.labels)), map(drawn, up.labels), fontsize=6.5)
    axes.set(xlabel=drawn(TITLES.get(names[0], names[0])), ylabel=drawn(TITLES.get(names[1], names[1])))
    return figure


def budget_figure(searches: list[SearchResults], notes: list[str]) -> Figure | None:
    searches = with_the_studys_objective(searches)
    shown = [search for search in searches if search.best()][:MAX_SEARCHES]
    if not shown:
        return None
    cut = [f"The first {MAX_SEARCHES} of {len(searches):,} searches."] if len(searches) > MAX_SEARCHES else []
    figure = new_figure(COLUMN, 2.4 + 0.12 * len(shown), [*notes, *cut])
    axes = figure.add_subplot(xlabel="Candidates tried", ylabel=shown[0].measure.capitalize())
    for search, colour, style in zip(
        shown, itertools.cycle(COLOURS[1:]), itertools.cycle(("-", "--", ":")), strict=False
    ):
        full = [one for one in search.candidates if len(one.scores) == search.seeds]
        halved = [one for one in search.candidates if len(one.scores) < search.seeds]
        for candidates, face in ((full, colour), (halved, "white")):
            places = [one.number for one in candidates], [one.mean for one in candidates]
            axes.plot(*places, "o", color=colour, markerfacecolor=face, markersize=2.5, markeredgewidth=0.5)
        best = list(itertools.accumulate((one.mean for one in full), min if search.lower_is_better else max))
        numbers, label = [*(one.number for one in full), len(search.candidates)], drawn(search.cell) or "best so far"
        axes.step(numbers, [*best, best[-1]], style, where="post", color=colour, label=label)
    axes.locator_params(axis="x", integer=True)
    axes.grid()
    figure.legend(loc="outside lower center")
    return figure


def _scale(search: SearchResults, name: str) -> Scale:
    """Each value has its own row or column, unless they are many numbers."""
    texts = [one.values[name] for one in search.candidates]
    try:
        numbers = np.array(texts, dtype=np.float64)
    except ValueError:
        return Scale(sorted(set(texts)), [sorted(set(texts)).index(text) for text in texts])
    distinct = sorted(set(texts), key=float)
    if name == "model.rho":
        fields = {one.values[name]: one.derived_columns.get("receptive_field.frames", "–") for one in search.candidates}
        return Scale([f"{fields[text]} ({text})" for text in distinct], list(map(distinct.index, texts)))
    if len(distinct) <= (MAX_STEPS if search.sampler == "grid" else BINS):
        return Scale(distinct, list(map(distinct.index, texts)))
    edges = (np.geomspace if name in search.logarithmic else np.linspace)(numbers.min(), numbers.max(), BINS + 1)
    return Scale(
        [f"{low:.2g}–{high:.2g}" for low, high in itertools.pairwise(edges)], np.digitize(numbers, edges[1:-1]).tolist()
    )
