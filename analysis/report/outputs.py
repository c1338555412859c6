"""The tables, tests, figures and report of one analysis, as the contents of files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import islice
from typing import Any

from analysis.analyse import Analysis
from analysis.escaping import csv_text
from analysis.findings import findings
from analysis.report.filenames import DEVICE_TABLE, FIGURE_FILES
from analysis.results.design import PARALLEL
from analysis.results.search import candidates_csv
from analysis.stats.ttests import Contrast
from analysis.tables.details import device_tables
from analysis.tables.main import main_table
from analysis.tables.table import Table


@dataclass(frozen=True)
class Outputs:
    table: Table
    contents: dict[str, str | bytes]
    """By each file's path within the report's folder."""


def results_csv(analysis: Analysis) -> str:
    frame = analysis.given.frame()
    return csv_text([frame.columns, *frame.itertuples(index=False)])


def render_outputs(analysis: Analysis, beside: Mapping[str, str] = {}) -> Outputs:
    """`beside` holds the files that are written apart from these, and that the page offers too."""
    from analysis.figures.gallery import draw_all
    from analysis.report.page import render_report

    table, pictures = main_table(analysis), draw_all(analysis)
    alone = table.with_abbreviations()
    contents: dict[str, str | bytes] = {
        "table.tex": alone.latex(),
        "table.md": alone.markdown(),
        "table.csv": alone.csv(),
    }
    for _, by_device in islice(device_tables(analysis), 1):
        caption = " ".join([by_device.caption, *analysis.results.caveats])
        contents[DEVICE_TABLE] = replace(by_device, caption=caption).with_abbreviations().latex()
    contents["tests.csv"] = csv_text(test_rows(analysis))
    if analysis.searches:
        contents["search.csv"] = candidates_csv(analysis.searches)
    for path, (name, suffix) in FIGURE_FILES.items():
        if name in pictures:
            contents[path] = getattr(pictures[name], suffix)
    return Outputs(alone, contents | {"report.html": render_report(analysis, table, pictures, {**contents, **beside})})


def test_rows(analysis: Analysis) -> list[list[Any]]:
    """Returns the header and the rows of `tests.csv`."""
    header = ["domain", "metric", *(field.name for field in fields(Contrast))]
    parallel = {analysis.arms[at].label for at in analysis.results.parallel}
    rows = (
        replace(test, note="; ".join(filter(None, [test.note, PARALLEL])))
        if parallel & {test.cell, test.against}
        else test
        for test in analysis.tests
    )
    return [header, *([analysis.domain, analysis.metric, *vars(test).values()] for test in rows)]


def as_json(analysis: Analysis) -> dict[str, Any]:
    bold = {cell for best in analysis.best.values() for cell in best.bold}
    may_be_best = {cell for best in analysis.best.values() for cell in best.may_be_best}
    rows = {
        label: row + 1
        for row, label in enumerate(dict.fromkeys(analysis.design.cells[at].row_label for at in analysis.row_order))
    }
    cells = [
        {
            "label": arm.label,
            "row": rows[cell.row_label],
            "axes": cell.axes,
            "caveats": cell.caveats,
            "test_set": cell.test_set or None,
            "tuned": cell.tuned and cell.tuned.model_dump(),
            "gap_closed": analysis.gap_closed.get(at),
            "n": arm.n,
            "mean": arm.mean,
            "sd": arm.sd,
            "bold": at in bold,
            "may_be_best": at in may_be_best,
            "missing_seeds": list(arm.missing),
            "diverged_seeds": sorted(arm.diverged),
        }
        for at, (cell, arm) in enumerate(zip(analysis.design.cells, analysis.arms, strict=True))
    ]
    return {
        "domain": analysis.domain,
        "metric": analysis.metric,
        "findings": [finding.text for finding in findings(analysis)],
        "cells": cells,
        "tests": [asdict(test) for test in analysis.tests],
        "seeds_needed": [asdict(need) for need in analysis.seeds_needed],
    }
