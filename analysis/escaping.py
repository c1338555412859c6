"""Users' text stays text in Markdown, LaTeX and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable

FORMULA = re.compile(r"'*[=+\-@\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")
LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's `\\`, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "–": "--",
    "−": "$-$",
    "×": r"$\times$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "λ": r"$\lambda$",
    "ρ": r"$\rho$",
}


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text.replace("\n", " "))


def latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def guard(text: str) -> str:
    """A spreadsheet shows a cell with a leading apostrophe as text, where it would otherwise run a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def csv_text(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        [guard(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
