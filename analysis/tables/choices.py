"""Tables of what was chosen without test labels: a search's candidates, and each selection rule's epochs."""

import statistics

from analysis.analyse import Analysis
from analysis.results.design import describe_field, has_field
from analysis.results.search import SearchResults
from analysis.stats.families import AGAINST_ORACLE
from analysis.tables.table import Table
from analysis.wording import DASH, count, interval, mean_and_sd, number, p_value

SHOWN_CANDIDATES = 50


def candidates_table(search: SearchResults) -> Table:
    ranked = sorted(search.candidates, key=lambda one: (-len(one.scores), -search.merit(one)))[:SHOWN_CANDIDATES]
    names, with_field = list(search.reference), "model.rho" in search.reference
    digits = 1 if "accuracy" in search.measure else 3
    header, rows = ["Candidate", *names], [[str(one.number), *one.values.values()] for one in ranked]
    if with_field:
        header.append("Receptive field")
    for row, one in zip(rows, ranked, strict=True):
        if with_field:
            row.append(describe_field(one.derived_columns) if has_field(one.derived_columns) else DASH)
        row += [str(len(one.scores)), f"{number(one.mean, digits)} ({number(one.sd, digits)})"]
    caption = (
        f"The best {len(ranked)} of {count(len(search.candidates), 'candidate')}, with those that had the most seeds "
        "first: mean (sample standard deviation). The best of many scores is too high, so report the test on "
        "fresh seeds."
    )
    return Table([*header, "Seeds", search.measure.capitalize()], rows, caption, 0)


def rules_table(analysis: Analysis) -> Table | None:
    def epoch(cell: int) -> str:
        chosen = analysis.evidence.cells[cell].epochs if analysis.evidence and cell in analysis.evidence.cells else None
        return DASH if chosen is None else f"{statistics.median(chosen):g}" if chosen else "last"

    rows, digits = [], analysis.digits
    for (cell, oracle), test in analysis.families.get(AGAINST_ORACLE, {}).items():
        scores = (mean_and_sd(analysis.arms[at], digits) for at in (cell, oracle))
        gap = [number(test.difference, digits, signed=True), interval(test.ci_low, test.ci_high, digits)]
        rows.append(
            [test.cell, epoch(cell), epoch(oracle), *scores, *gap, DASH if test.p is None else p_value(test.p_holm)]
        )
    header = [
        "Cell",
        "Median epoch",
        "Oracle's",
        analysis.measure.capitalize(),
        "Oracle's",
        "Difference",
        "95% interval",
        "Holm p",
    ]
    caption = (
        "Each rule against the oracle, on the same training. The oracle chooses by the labels of the targets' "
        "validation clips, not of the test clips, so a rule can beat it."
    )
    return Table(header, rows, caption) if rows else None
