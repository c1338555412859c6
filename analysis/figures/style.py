"""What every figure shares."""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from analysis.results.design import NORMALIZATIONS

COLUMN, PAGE = 3.4, 7.0
DPI = 200
# Okabe and Ito's palette, without the yellow that vanishes on white.
COLOURS = ("#000000", "#E69F00", "#0072B2", "#009E73", "#D55E00", "#CC79A7", "#56B4E9")
GREY = "#8A8A8A"
# It matches the Times of conference papers. Matplotlib's usual font also takes a fifth longer to lay out and embed.
FONT = "STIXGeneral"
LABEL_CHARACTERS = 56
NOTE_CHARACTERS = 23
"""Per inch."""


@contextmanager
def paper_style(texts: Iterable[str]) -> Iterator[None]:
    """`texts` are the user's labels: installed fonts that hold their characters back up the usual one."""
    fonts = dict.fromkeys([FONT, *filter(None, map(_font_with, sorted(set("".join(texts)))))])
    settings = {
        "font.family": list(fonts),
        "font.size": 8,
        "axes.titlesize": 8,
        # A title with no fixed place makes every drawing measure all the ticks below it.
        "axes.titley": 1.0,
        "legend.fontsize": 7,
        "legend.frameon": False,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        "axes.formatter.useoffset": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.5,
        "lines.linewidth": 1,
        "grid.color": "#E8E8E8",
        "grid.linewidth": 0.5,
        "axes.axisbelow": True,
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]
        yield


def new_figure(width: float, height: float, notes: list[str]) -> Figure:
    """The notes go on the figure itself, since a figure travels without its report."""
    figure = Figure((width, height), DPI, layout="constrained")
    FigureCanvasAgg(figure)
    if notes:
        figure.suptitle(textwrap.fill(" ".join(notes), int(NOTE_CHARACTERS * width)), fontsize=6.5, color="#555555")
    return figure


def panels(count: int, per_row: int, row_height: float, notes: list[str]) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, per_row), -(-count // per_row)
    figure = new_figure(PAGE if columns > 1 else COLUMN, 0.6 + rows * row_height, notes)
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def colour_of(normalization: str) -> str:
    return COLOURS[min([*NORMALIZATIONS, normalization].index(normalization), len(COLOURS) - 1)]


def drawn(text: str) -> str:
    """A label that fits. A character that no installed font has is spelled by its code, not drawn as a box."""
    if len(text) > LABEL_CHARACTERS:
        text = f"{text[: LABEL_CHARACTERS // 2 - 1]}…{text[-LABEL_CHARACTERS // 2 :]}"
    return "".join(
        character if _font_with(character) else f"[U+{ord(character):04X}]" for character in text.replace("\n", " ")
    )


@cache
def _font_with(character: str) -> str | None:
    upright = [
        font for font in font_manager.fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name
    ]
    for font in sorted(upright, key=lambda font: (font.name != FONT, font.name)):
        if font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
