"""`report.html`: one file that works offline, and that holds the report's other files."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from analysis.analyse import Analysis
from analysis.dcase_task1 import baseline_tables
from analysis.figures.curves import CURVES
from analysis.figures.gallery import Picture
from analysis.findings import findings
from analysis.olvera2022.comparison import paper_tables
from analysis.report.filenames import FIGURE_FILES, RESOLVED_STUDY
from analysis.tables import details
from analysis.tables.choices import candidates_table, rules_table
from analysis.tables.table import Table

MEDIA_TYPES = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv"}
# A table is shown as a list of rows in a window narrower than one of these, in pixels. 0 stands for any window.
WIDTHS = (320, 400, 500, 600, 670, 760, 900, 1100, 1330, 0)
NARROW_WINDOW, MARGINS = 900, 48
WHOLE_WORD = 10
"""A word of more characters may be broken, unless it is a number."""


def render_report(
    analysis: Analysis, table: Table, pictures: dict[str, Picture], contents: Mapping[str, str | bytes]
) -> str:
    """`contents` holds the report's other files, by their paths."""

    def address_of(name: str) -> str:
        content = contents[name]
        encoded = base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
        return f"data:{MEDIA_TYPES.get(name.rpartition('.')[2], 'text/plain')};base64,{encoded}"

    anchors = {id(test): f"test-{number}" for number, test in enumerate(analysis.tests, 1)}
    templates = Environment(
        loader=PackageLoader("analysis.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["anchor"] = lambda test: anchors[id(test)]
    evidence, paths = analysis.evidence, {figure: path for path, figure in FIGURE_FILES.items()}
    script = (files("analysis.report") / "templates" / "report.js").read_text(encoding="utf-8")
    return templates.get_template("report.html").render(
        analysis=analysis,
        findings=findings(analysis),
        main_table=table,
        baselines=list(dict.fromkeys(test.against for test in analysis.against_baseline.values())),
        pictures=pictures,
        curves=[name for name in CURVES if name in pictures],
        paper=[*paper_tables(analysis), *baseline_tables(analysis)],
        families=details.tests_by_family(analysis),
        seeds_needed=details.seeds_table(analysis),
        breakdowns=[*details.device_tables(analysis), *(details.class_tables(analysis, evidence) if evidence else ())],
        confusions=list(details.confusion_tables(analysis, evidence)) if evidence else [],
        candidates=[(search.cell, candidates_table(search)) for search in analysis.searches],
        rules=rules_table(analysis),
        pseudo_labels=details.pseudo_label_table(analysis, evidence) if evidence else None,
        sizes=details.size_table(analysis, evidence) if evidence else None,
        gaps=details.gaps_table(analysis),
        errors=evidence.errors if evidence else {},
        provenance=evidence.provenance if evidence else {"Read from": analysis.design.name},
        resolved=contents.get(RESOLVED_STUDY),
        downloads=[name for name in contents if name not in FIGURE_FILES],
        address_of=address_of,
        anchor_of=templates.filters["anchor"],
        figure_file=lambda name, suffix: paths[name, suffix],
        width_of=_narrowest_window,
        widths=WIDTHS,
        longest_word=_longest_word,
        whole_word=WHOLE_WORD,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _narrowest_window(table: Table) -> int:
    """Returns the first of `WIDTHS` at which a table fits, if its cells fold at their spaces."""
    characters = 0
    for place, heading in enumerate(table.header):
        longest = _longest_word(" ".join(row[place] for row in table.rows))
        characters += max(
            min(WHOLE_WORD, longest) if place < table.labels else longest, min(WHOLE_WORD, _longest_word(heading))
        )
    for window in WIDTHS[:-1]:
        character, padding = (7.7, 8) if window <= NARROW_WINDOW else (9, 16)
        if MARGINS + character * characters + padding * len(table.header) <= window:
            return window
    return WIDTHS[-1]
