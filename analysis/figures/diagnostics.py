"""Figures from the store: confusion matrices and spectra."""

import textwrap
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray

from analysis.analyse import Analysis
from analysis.figures.style import COLOURS, drawn, panels
from analysis.results.evidence import Evidence

MAX_PANELS = 30
MAX_NAMED_CLASSES = 30


def confusion_figure(analysis: Analysis, evidence: Evidence) -> Figure | None:
    """For every system and phase, or else for the baseline and the best cell of each column."""
    phased = analysis.design.phased
    leaders = [*analysis.design.baselines.values(), *(best.top for best in analysis.best.values())]
    chosen = dict.fromkeys((analysis.row_order if phased else leaders)[:MAX_PANELS])
    cells = [at for at in chosen if at is not None and at in analysis.counts and at in evidence.cells]
    if not cells:
        return None
    per_row = 2 if phased and len(cells) <= 6 and len(analysis.columns) < 3 else 3
    figure, grid = panels(len(cells), per_row, 2.4 if len(cells) > 2 else 3.0, analysis.figure_notes)
    for place, (axes, at) in enumerate(zip(grid, cells, strict=True)):
        leftmost = place % per_row == 0
        shares, classes = analysis.counts[at].shares(), evidence.cells[at].test_set.classes
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        axes.set(
            title="\n".join(map(drawn, textwrap.wrap(analysis.arms[at].label, 40, max_lines=3))),
            xlabel="Predicted",
            ylabel="True" if leftmost else "",
        )
        if len(classes) <= MAX_NAMED_CLASSES:
            names, size = list(map(drawn, classes)), min(6.5, 120 / len(classes))
            axes.set_xticks(range(len(classes)), names, rotation=90, fontsize=size)
            axes.set_yticks(range(len(classes)), names if leftmost else [""] * len(names), fontsize=size)
            _write_shares(axes, shares, min(6.5, 55 / len(classes)))
    return figure


def _write_shares(axes: Axes, shares: NDArray[np.float64], points: float) -> None:
    """The numbers are drawn as one collection of outlines, which is many times faster than a text for each."""
    true, predicted = np.nonzero(shares > 0.5)
    shown = shares[true, predicted]
    numbers = PathCollection(
        [_outline(f"{share:.0f}") for share in shown],
        sizes=[points**2],
        offsets=np.c_[predicted, true],
        offset_transform=axes.transData,
        transform=IdentityTransform(),
        facecolors=["white" if share > 55 else "black" for share in shown],
        linewidths=0,
    )
    axes.add_collection(numbers, autolim=False)


@cache
def _outline(text: str) -> Path:
    outline = TextPath((0, 0), text, size=1)
    return Path(outline.vertices - (outline.vertices.min(0) + outline.vertices.max(0)) / 2, outline.codes)


def spectra_figure(analysis: Analysis, evidence: Evidence) -> Figure | None:
    """Each device's mean test spectrum as recorded, then after each distinct treatment."""
    views: dict[bytes, tuple[str, list[str], NDArray[np.float32]]] = {}
    for at in (at for at in analysis.row_order if at in evidence.cells):
        cell, method = evidence.cells[at], analysis.design.cells[at].method
        devices = list(dict.fromkeys(cell.test_set.devices.tolist()))
        treated = (
            f"{method.normalization}, {method.setting}" if method and method.normalization != "none" else "standardised"
        )
        # A corrected spectrum is already that in the cache.
        corrected = method is not None and method.normalization.startswith("SC")
        for side, title in list(enumerate(("as recorded", treated)))[corrected:]:
            views.setdefault(cell.spectra[:, side].tobytes(), (title, devices, cell.spectra[:, side]))
    if not views or analysis.design.phased:
        return None
    shown = list(views.values())[:MAX_PANELS]
    figure, grid = panels(len(shown), 4, 1.35, analysis.figure_notes)
    lines = {}
    for axes, (title, devices, spectra) in zip(grid, shown, strict=True):
        for at, (device, spectrum) in enumerate(zip(devices, spectra, strict=True)):
            (lines[device],) = axes.plot(spectrum, color=COLOURS[at % len(COLOURS)], linestyle=("-", "--", ":")[at % 3])
        # Zoomed in, a gap that is all but closed would look as wide as ever.
        reach = 0.55 * max(float(np.ptp(spectra)), float(np.ptp(shown[0][2])), 1e-3)
        middle = (spectra.min() + spectra.max()) / 2
        axes.set(title=title, ylim=(middle - reach, middle + reach))
        axes.tick_params(labelsize=6, length=2)
        axes.locator_params(nbins=3)
    figure.legend(lines.values(), map(drawn, lines), title="Device", loc="outside right center")
    figure.supxlabel("Mel band", fontsize=8)
    figure.supylabel("Mean log-mel", fontsize=8)
    return figure
