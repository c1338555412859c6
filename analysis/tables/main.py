"""The main table: each paper's layout for its methods, and one row per cell for anything else."""

from collections import defaultdict
from collections.abc import Mapping

from analysis.analyse import ONLY_COLUMN, Analysis, Column
from analysis.findings import difference
from analysis.results.averaging import joined_tuning
from analysis.results.design import (
    EVERY_PHASE,
    LABELLED_ONLY,
    ORACLE,
    PHASE,
    PHASES,
    POOLS,
    Tuned,
    describe_field,
    has_field,
)
from analysis.results.scores import Arm
from analysis.results.search import WINNER, scored_by
from analysis.stats.best import MAX_CELLS, BestSet
from analysis.stats.families import Matcher
from analysis.tables.table import Table
from analysis.wording import DASH, count, mean_and_sd, percent

PHASE_TITLES = dict(zip(EVERY_PHASE, ("1-acc", "Control", "2-acc"), strict=True))
NO_MARKS = BestSet()
INCOMPLETE, DIVERGED = "†", "‡"


def main_table(analysis: Analysis) -> Table:
    results = analysis.results
    domains = _shown_domains(analysis)
    arms = {domain: results.arms(domain, analysis.metric) for domain in domains}
    headings, rows_of = _layout(analysis)
    names = list(dict.fromkeys(name for at in analysis.row_order for name in rows_of[at]))
    place = {name: row for row, name in enumerate(names)}
    header, rows = list(headings), [list(name) for name in names]
    bold, italic = set[tuple[int, int]](), set[tuple[int, int]]()
    cells_of = defaultdict(list)
    for at, positions in rows_of.items():
        for name in positions:
            cells_of[place[name]].append(at)
    if any(cell.tuned for cell in analysis.design.cells):
        header += ["Budget", "Chosen settings"]
        for position, row in enumerate(rows):
            row += _tuning(joined_tuning([analysis.design.cells[at] for at in cells_of[position]]))
    labels = len(header)

    def add_column(title: str, column: Column, entries: Mapping[int, str], best: BestSet = NO_MARKS) -> None:
        group = [] if column.group == ONLY_COLUMN else [column.group]
        header.append(", ".join([title, *group, *filter(None, [column.test_set])]))
        for row in rows:
            row.append(DASH)
        for at, position in [(cell, place[name]) for cell in column.cells for name in rows_of[cell]]:
            rows[position][-1] = entries[at]
            if at in best.may_be_best:
                (bold if at in best.bold else italic).add((position, len(header) - 1))

    for column_name, column in analysis.columns.items():
        for domain in domains:
            title = (analysis.measure if len(results.domains) == 1 else domain).capitalize()
            entries = {
                at: _entry(arms[domain][at], bool(results.failed.get(at)), analysis.digits) for at in column.cells
            }
            best = analysis.best[column_name] if domain == analysis.domain else NO_MARKS
            add_column(PHASE_TITLES.get(column.group, title), column, entries, best)
        if analysis.gap_closed.keys() & column.cells:
            add_column("Gap closed", column, {at: percent(analysis.gap_closed.get(at)) for at in column.cells})
    if domains[0] == POOLS[0] and analysis.evidence:
        header += ["Parameters", "Bytes", "MACs"]
        evidence = {place[rows_of[at][0]]: cell for at, cell in analysis.evidence.cells.items()}
        for position, row in enumerate(rows):
            row += evidence[position].cost_texts if position in evidence else [DASH] * 3
    return Table(header, rows, _caption(analysis, bool(bold)), labels, bold, italic)


def _tuning(tuned: Tuned | None) -> list[str]:
    return [str(tuned.budget), ", ".join(map("=".join, tuned.chosen.items()))] if tuned else [DASH, DASH]


def _shown_domains(analysis: Analysis) -> list[str]:
    """Returns the domain that is tested, with the source before it or with the other pools of devices after it."""
    known = analysis.results.domains
    if analysis.domain == POOLS[0]:
        return [pool for pool in POOLS if pool in known]
    return ["source", analysis.domain] if "source" in known and analysis.domain != "source" else [analysis.domain]


def _layout(analysis: Analysis) -> tuple[list[str], dict[int, list[tuple[str, ...]]]]:
    """The columns of words, and each cell's rows. A first phase or a control is in the row of each second phase."""
    design, in_columns = analysis.design, analysis.design.test_set_axes
    cells = [cell.changed(hidden=[*cell.hidden, *in_columns]) for cell in design.cells] if in_columns else design.cells
    extras = [axis for axis in design.axes if any(axis in cell.extras for cell in cells)]
    words: dict[str, list[str]] = {}
    if design.phased:
        words["System"] = [cell.name or DASH for cell in cells]
    elif design.listed:
        words["Method"], extras = [cell.plain_label for cell in cells], []
    elif methods := [cell.method for cell in cells if cell.method]:
        words["Strategy"] = [method.strategy for method in methods]
        for heading, phase in (("Pretraining", "pretrain"), ("Adaptation", "adapt"), ("Inference", "normalization")):
            words[heading] = [DASH if (name := getattr(method, phase)) == "none" else name for method in methods]
    elif all(cell.name for cell in cells):
        words["System"] = [cell.name or DASH for cell in cells]
    elif not extras:
        words["Cell"] = ["all" if in_columns else cell.plain_label for cell in cells]
    words |= {axis: [cell.extras.get(axis, DASH) for cell in cells] for axis in extras}
    if "model.rho" in design.axes and any(has_field(cell.derived_columns) for cell in cells):
        words["Receptive field"] = [
            describe_field(cell.derived_columns) if has_field(cell.derived_columns) else DASH for cell in cells
        ]
    if any(cell.caveats for cell in cells):
        words["Caveats"] = [" ".join(f"[{mark}]" for mark in cell.caveats) for cell in cells]
    own = list(zip(*words.values(), strict=True))
    followed = defaultdict(list)
    for phase in (PHASES[0], LABELLED_ONLY) if design.phased else ():
        for second, earlier in Matcher(design).pairs({PHASE: PHASES[1]}, {PHASE: phase}):
            followed[earlier].append(own[second])
    return list(words), {at: followed.get(at, [name]) for at, name in enumerate(own)}


def _entry(arm: Arm, failed: bool, digits: int) -> str:
    if not arm.n:
        return "failed" if failed else "no result"
    marks = (f" {INCOMPLETE}n={arm.n}" if arm.missing else "") + (
        f" {DIVERGED}{len(arm.diverged)}" if arm.diverged else ""
    )
    return mean_and_sd(arm, digits) + marks


def _caption(analysis: Analysis, any_bold: bool) -> str:
    results, metric = analysis.results, analysis.metric
    sizes = sorted({arm.n + len(arm.missing) for arm in analysis.arms})
    n = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    unit = " in percent" if "accuracy" in metric and not analysis.small_scale else ""
    noun = ("seed" if results.paired else "run") + ("" if sizes == [1] else "s")
    sentences = [
        f"{metric.replace('_', ' ').capitalize()}{unit}: mean (sample standard deviation) over n = {n} {noun}."
    ]
    test = "t-tests paired by seed" if results.paired else "Welch t-tests"
    if any_bold and analysis.options.bold == "uncorrected":
        sentences.append(
            f"Bold: the best {analysis.measure} of a column, and every cell not significantly worse, by uncorrected "
            f"two-sided {test} at 0.05. Bold does not mean equivalent."
        )
    elif any_bold:
        sentences.append(
            f"Bold: the best {analysis.measure} of a column. Italic: may be the best, since none of the column's other "
            f"k − 1 cells beats it in one-sided {test} at 0.05/(k − 1). That does not mean equivalent."
        )
    elif all(len(column.cells) > MAX_CELLS for column in analysis.columns.values()):
        sentences.append(f"Nothing is marked: the rule is applied to columns of up to {count(MAX_CELLS, 'cell')}.")
    if any(column.group == LABELLED_ONLY for column in analysis.columns.values()):
        sentences.append("The control trains for the second phase's epochs on the labelled clips alone.")
    if len(analysis.design.test_sets) > 1:
        sentences.append("Cells with other test clips have columns of their own, and are not compared.")
    if analysis.gap_closed:
        sentences.append("Gap closed: how far a mean has come from the baseline's to the upper bound's.")
    if any(cell.tuned for cell in analysis.design.cells):
        by = f" by {scored_by(analysis.searches)}" if analysis.searches else ""
        sentences.append(f"Budget: the candidates among which a cell's settings were chosen{by}, on other seeds.")
    for mark in analysis.cannot_lead:
        sentences.append("Oracle cells get no mark." if mark == ORACLE else "Cells beyond the limits get no mark.")
    for final in analysis.families.get(WINNER, {}).values():
        sentences.append(f"The winner against the reference, on fresh seeds: {difference(final, analysis.digits)}.")
    if any(arm.missing for arm in analysis.arms):
        sentences.append(f"{INCOMPLETE} Incomplete: seeds failed or have not run, and the cell gets no mark.")
    if any(arm.diverged for arm in analysis.arms):
        sentences.append(
            f"{DIVERGED} This many seeds diverged. They count, at chance level if they left no usable weights."
        )
    return " ".join([*sentences, *results.caveats])
