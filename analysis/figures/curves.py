"""Training curves: the median over the seeds still training, in a band from the lowest to the highest."""

import textwrap
from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.analyse import Analysis
from analysis.figures.style import COLOURS, COLUMN, NOTE_CHARACTERS, PAGE, drawn, new_figure
from analysis.results.evidence import Evidence

MAX_PANELS, PER_ROW = 30, 5
CURVES = ("train_loss", "validation_accuracy", "critic_loss", "extractor_loss", "terms")
"""All the further terms that methods log share the last figure."""
NOT_TERMS = ("epoch", "time", "validation_loss", "validation_macro_accuracy")
# These are in inches.
PANEL_HEIGHT, ROW_HEIGHT, SCALE_WIDTH, MARGIN = 0.73, 1.17, 0.36, 0.25
Panel = tuple[str, pd.DataFrame]
"""A title, and the minimum, median and maximum of each epoch."""


def curve_figures(analysis: Analysis, evidence: Evidence) -> Iterator[tuple[str, Figure]]:
    panels: dict[str, list[Panel]] = {name: [] for name in CURVES}
    for label, load in evidence.histories[:MAX_PANELS]:
        epochs = pd.DataFrame([epoch for history in load() for epoch in history])
        for name in (name for name in epochs.columns if name not in NOT_TERMS):
            band = epochs[name].groupby(epochs["epoch"]).agg(["min", "median", "max"]).dropna()
            if name in CURVES and name != "terms":
                panels[name].append((label, band))
            elif len(panels["terms"]) < MAX_PANELS:
                panels["terms"].append((f"{name}: {label}", band))
    trainings = len(evidence.histories)
    cut = [f"The first {MAX_PANELS} of {trainings:,} trainings."] if trainings > MAX_PANELS else []
    for name, shown in panels.items():
        if shown:
            yield name, _figure(name.replace("_", " ").capitalize(), shown, [*analysis.figure_notes, *cut])


def _figure(title: str, panels: list[Panel], notes: list[str]) -> Figure:
    """All panels are drawn on one sheet, since an `Axes` for each would take half of a whole report's time."""
    columns, rows = min(len(panels), PER_ROW), -(-len(panels) // PER_ROW)
    width = PAGE if columns > 1 else COLUMN
    top = 0.1 + 0.1 * len(textwrap.wrap(" ".join(notes), int(NOTE_CHARACTERS * width)))
    height, column_width = top + rows * ROW_HEIGHT + MARGIN, (width - MARGIN - 0.1) / columns
    figure = new_figure(width, height, notes)
    figure.set_layout_engine(None)
    sheet = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    sheet.set_axis_off()
    for place, panel in enumerate(panels):
        row, column = divmod(place, columns)
        corner = MARGIN + column * column_width + SCALE_WIDTH, MARGIN + 0.15 + (rows - 1 - row) * ROW_HEIGHT
        _draw(sheet, panel, *corner, column_width - SCALE_WIDTH)
    figure.supxlabel("Epoch", fontsize=8)
    figure.supylabel(title, fontsize=8, x=0.05 / width)
    return figure


def _draw(sheet: Axes, panel: Panel, left: float, bottom: float, width: float) -> None:
    """Labels each scale at its ends."""
    title, band = panel
    low, high, last = band["min"].min(), band["max"].max(), band.index[-1]
    x = left + width * band.index.to_numpy() / last
    lowest, median, highest = bottom + PANEL_HEIGHT * (band.to_numpy().T - low) / ((high - low) or 1)
    right, top = left + width, bottom + PANEL_HEIGHT
    sheet.fill_between(x, lowest, highest, color=COLOURS[6], alpha=0.35, linewidth=0)
    sheet.plot(x, median, color=COLOURS[2], marker="." if len(band) == 1 else "")
    sheet.plot([left, left, right], [top, bottom, bottom], color="black", linewidth=0.5)
    for value, height in {high: top, low: bottom}.items():
        sheet.text(left - 0.03, height, f"{value:.3g}".replace("-", "−"), ha="right", va="center", fontsize=6)
    sheet.text(right, bottom - 0.03, f"{last:g}", ha="right", va="top", fontsize=6)
    lines = textwrap.wrap(drawn(title), 28, max_lines=2, placeholder="…")
    sheet.text(left + width / 2, top + 0.05, "\n".join(lines), ha="center", va="bottom", fontsize=6.5)
