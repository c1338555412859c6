"""A table as plain text cells, and its forms for a paper: Markdown, CSV and booktabs LaTeX."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from analysis.abbreviations import defined
from analysis.escaping import csv_text, latex, markdown

# About this many fit across a page of two columns.
PAGE_CHARACTERS = 130


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    labels: int = 1
    """How many of the first columns hold words, not numbers."""
    bold: set[tuple[int, int]] = field(default_factory=set)
    italic: set[tuple[int, int]] = field(default_factory=set)
    """These two hold places, each as a row and a column."""

    @property
    def abbreviations(self) -> str:
        return defined([*self.header, *(cell for row in self.rows for cell in row[: self.labels])])

    def with_abbreviations(self) -> "Table":
        """Returns the table with a caption that lets it stand alone."""
        return replace(self, caption=f"{self.caption} {self.abbreviations}".strip())

    def _marked(self, escape: Callable[[str], str], bold: str, italic: str) -> list[list[str]]:
        """Returns the rows. `bold` and `italic` are forms in which `%s` stands for a cell."""
        forms = dict.fromkeys(self.italic, italic) | dict.fromkeys(self.bold, bold)
        return [
            [forms.get((row, column), "%s") % escape(cell) for column, cell in enumerate(cells)]
            for row, cells in enumerate(self.rows)
        ]

    def markdown(self) -> str:
        body = self._marked(markdown, "**%s**", "*%s*")
        header = [markdown(name) for name in self.header]
        widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
        rule = ["-" * width if at < self.labels else "-" * (width - 1) + ":" for at, width in enumerate(widths)]
        lines = [
            " | ".join(
                cell.ljust(widths[at]) if at < self.labels else cell.rjust(widths[at]) for at, cell in enumerate(cells)
            )
            for cells in (header, rule, *body)
        ]
        return "".join(f"| {line} |\n" for line in lines) + (f"\n{markdown(self.caption)}\n" if self.caption else "")

    def csv(self) -> str:
        caption = f"{self.caption} Here * stands for bold{', and ° for italics' if self.italic else ''}."
        # A viewer may take the file for text if its rows differ in length.
        blank = [""] * len(self.header)
        return csv_text([self.header, *self._marked(str, "%s *", "%s °"), blank, [caption, *blank[1:]]])

    def latex(self) -> str:
        body = [" & ".join(cells) + r" \\" for cells in self._marked(latex, r"\textbf{%s}", r"\textit{%s}")]
        columns = zip(*self.rows, (max(name.split(", "), key=len) for name in self.header), strict=True)
        is_wide = sum(3 + max(map(len, column)) for column in columns) > PAGE_CHARACTERS
        stacked = [r"\shortstack[r]{" + r"\\{}".join(map(latex, name.split(", "))) + "}" for name in self.header]
        lines = [
            rf"% Needs \usepackage{{{'booktabs,graphicx' if is_wide else 'booktabs'}}}. Labels in a non-Latin script "
            "need XeLaTeX or LuaLaTeX and a font that has it.",
            r"\begin{table*}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{latex(self.caption)}}}",
            *([r"\resizebox{\linewidth}{!}{%"] if is_wide else []),
            rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (len(self.header) - self.labels)}}}",
            r"\toprule",
            " & ".join(stacked) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}}" if is_wide else r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"
