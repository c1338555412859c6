"""Draws every figure that the results allow, as PNG and PDF."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.figure import Figure

from analysis.analyse import Analysis
from analysis.figures.curves import curve_figures
from analysis.figures.diagnostics import confusion_figure, spectra_figure
from analysis.figures.rows import differences_figure, seeds_figure
from analysis.figures.search import budget_figure, heat_map
from analysis.figures.strategies import strategies_figure
from analysis.figures.style import paper_style
from analysis.figures.trade_offs import cost_figure, shares_figure


@dataclass(frozen=True)
class Picture:
    png: bytes
    pdf: bytes
    inches: float


def draw_all(analysis: Analysis) -> dict[str, Picture]:
    texts = [
        analysis.measure,
        "λρ",
        *analysis.design.axes,
        *(cell.name or "" for cell in analysis.design.cells),
        *(value for cell in analysis.design.cells for value in cell.axes.values()),
    ]
    for test_set in {cell.test_set for cell in analysis.evidence.cells.values()} if analysis.evidence else ():
        texts += [*test_set.classes, *set(test_set.devices.tolist())]
    with paper_style(texts):
        return {name: _render(figure) for name, figure in figures(analysis) if figure}


def figures(analysis: Analysis) -> Iterator[tuple[str, Figure | None]]:
    yield "figure2", strategies_figure(analysis)
    yield "shares", shares_figure(analysis)
    yield "seeds", seeds_figure(analysis)
    against, title = analysis.against_baseline, f"Difference in {analysis.measure}"
    tests = [against[at] for at in analysis.row_order if at in against]
    yield "differences", differences_figure(analysis, tests, [test.cell for test in tests], title)
    labels = [f"{effect.cell} vs {effect.against.split('=', 1)[-1]}" for effect in analysis.effects]
    yield "effects", differences_figure(analysis, analysis.effects, labels, title)
    if analysis.evidence:
        yield "cost", cost_figure(analysis, analysis.evidence)
        yield "confusion", confusion_figure(analysis, analysis.evidence)
        yield "spectra", spectra_figure(analysis, analysis.evidence)
        if searches := analysis.searches:
            if len({tuple(search.reference) for search in searches}) == 1:
                yield "heat_map", heat_map(searches[0], analysis.figure_notes)
            yield "budget", budget_figure(searches, analysis.figure_notes)
        yield from curve_figures(analysis, analysis.evidence)


def _render(figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    # Left to `savefig`, the layout would be solved for each format, and that costs as much as drawing.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(png.getvalue(), pdf.getvalue(), figure.get_figwidth())
