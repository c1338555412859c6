"""`report.html`: one file that works offline."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from analysis.analyse import Analysis
from analysis.dcase_task1 import baseline_tables
from analysis.figures.diagnostics import CURVES
from analysis.figures.gallery import Picture
from analysis.findings import findings
from analysis.olvera2022.comparison import paper_tables
from analysis.tables import details
from analysis.tables.choices import candidates_table, rules_table
from analysis.tables.table import Table


def render_report(analysis: Analysis, table: Table, pictures: dict[str, Picture]) -> str:
    templates = Environment(
        loader=PackageLoader("analysis.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    evidence = analysis.evidence
    breakdowns = [
        *details.device_tables(analysis),
        *(details.class_tables(analysis, evidence) if evidence else ()),
    ]
    return templates.get_template("report.html").render(
        analysis=analysis,
        findings=findings(analysis),
        main_table=table,
        baselines=[analysis.arms[at].label for at in analysis.design.baselines.values()],
        pictures=pictures,
        curves=[name for name in CURVES if name in pictures],
        paper=[*paper_tables(analysis), *baseline_tables(analysis)],
        families=details.tests_by_family(analysis),
        seeds_needed=details.seeds_table(analysis),
        breakdowns=breakdowns,
        candidates=[(search.cell, candidates_table(search)) for search in analysis.searches],
        rules=rules_table(analysis),
        pseudo_labels=details.pseudo_label_table(analysis, evidence) if evidence else None,
        sizes=details.size_table(analysis, evidence) if evidence else None,
        gaps=details.gaps_table(analysis),
        errors=evidence.errors if evidence else {},
        provenance=evidence.provenance if evidence else {"Read from": analysis.design.name},
    )
