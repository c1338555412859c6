"""A table as plain text cells, and its forms for a paper: Markdown, CSV and booktabs LaTeX."""

from dataclasses import dataclass, field

from analysis.escaping import csv_text, latex, markdown


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    labels: int = 1
    """How many of the first columns hold words, not numbers."""
    bold: set[tuple[int, int]] = field(default_factory=set)

    def markdown(self) -> str:
        body = [
            [
                f"**{markdown(cell)}**" if (row, column) in self.bold else markdown(cell)
                for column, cell in enumerate(cells)
            ]
            for row, cells in enumerate(self.rows)
        ]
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
        marked = [
            [f"{cell} *" if (row, at) in self.bold else cell for at, cell in enumerate(cells)]
            for row, cells in enumerate(self.rows)
        ]
        return csv_text([self.header, *marked, [], [f"{self.caption} Here * stands for bold."]])

    def latex(self) -> str:
        body = [
            " & ".join(
                rf"\textbf{{{latex(cell)}}}" if (row, at) in self.bold else latex(cell) for at, cell in enumerate(cells)
            )
            + r" \\"
            for row, cells in enumerate(self.rows)
        ]
        stacked = [r"\shortstack[r]{" + r"\\{}".join(map(latex, name.split(", "))) + "}" for name in self.header]
        lines = [
            (
                r"% Needs \usepackage{booktabs}. Labels in a non-Latin script need XeLaTeX or LuaLaTeX and a font "
                r"that has it."
            ),
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{latex(self.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (len(self.header) - self.labels)}}}",
            r"\toprule",
            " & ".join(stacked) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"
