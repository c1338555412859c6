"""A table of results whose cells are still text, and the user's word on which column holds what."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from analysis.errors import ResultsError

METRICS = ("accuracy", "macro_accuracy", "log_loss")
BLANKS = ("", "nan", "na", "n/a", "#n/a", "none", "null", "-", "–")


@dataclass(frozen=True)
class Columns:
    """Which columns hold what, by lower-case name."""

    value: str | None = None
    seed: str | None = None
    by: Sequence[str] = ()
    n: int | None = None
    domain: str | None = None


@dataclass(frozen=True)
class TextTable:
    name: str
    lines: list[int]
    columns: dict[str, list[str]]
    notes: tuple[str, ...] = ()
    """These tell the user what was left out."""

    def with_rows(self, rows: Sequence[int]) -> "TextTable":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[row] for row in rows], columns=columns)

    def without(self, names: Collection[str]) -> "TextTable":
        return replace(self, columns={name: cells for name, cells in self.columns.items() if name not in names})

    def noting(self, note: str) -> "TextTable":
        return replace(self, notes=(*self.notes, note))

    def refuse(self, row: int, problem: str) -> ResultsError:
        return ResultsError(f"{self.name}, line {self.lines[row]}: {problem}.")

    def column(self, name: str) -> list[str]:
        if name not in self.columns:
            raise ResultsError(f"{self.name} has no column {name!r}. It has: {', '.join(self.columns)}.")
        return self.columns[name]

    def numbers(self, name: str) -> list[float]:
        """Blanks become NaN. A comma is a decimal mark, unless it could be separating thousands."""
        cells = [re.sub(r"[\s%']", "", cell).replace("−", "-") for cell in self.column(name)]
        commas = [at for at, cell in enumerate(cells) if "," in cell]
        grouped = name not in METRICS and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[at]) for at in commas)
        if commas and (grouped or any("." in cell for cell in cells)):
            raise self.refuse(
                commas[0], f"the comma in {name} {cells[commas[0]]!r} is ambiguous. Write numbers as 1234.5"
            )
        marked = [cell.endswith("%") for cell in self.column(name) if cell.casefold() not in BLANKS]
        if any(marked) and not all(marked):
            row = next(at for at, cell in enumerate(self.column(name)) if cell.endswith("%"))
            raise self.refuse(row, f"only some values of {name} have a % sign, so their units may differ")
        numbers = []
        for at, cell in enumerate(cells):
            try:
                numbers.append(math.nan if cell.casefold() in BLANKS else float(cell.replace(",", ".")))
            except ValueError:
                numbers.append(math.inf)
            if math.isinf(numbers[-1]):
                raise self.refuse(at, f"{name} {cell!r} is not a finite number")
        return numbers
