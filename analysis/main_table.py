"""The main table: the paper's Table 1 for its methods, and one row per cell for anything else."""

from analysis.analyse import ONLY_COLUMN, Analysis
from analysis.design import Cell
from analysis.results import Arm
from analysis.stats.best import MAX_CELLS
from analysis.table import Table
from analysis.wording import DASH, count, mean_and_sd

INCOMPLETE, DIVERGED = "†", "‡"


def main_table(analysis: Analysis) -> Table:
    design, results = analysis.design, analysis.results
    domains = (
        ["source", analysis.domain]
        if "source" in results.domains and analysis.domain != "source"
        else [analysis.domain]
    )
    arms = {domain: results.arms(domain, analysis.options.metric) for domain in domains}
    extras = [axis for axis in design.axes if any(axis in cell.extras for cell in design.cells)]
    headings = (
        ["Pretraining", "Adaptation", "Inference", *extras] if design.cells[0].method else design.axes or ["Cell"]
    )

    names = list(dict.fromkeys(_row_name(design.cells[at], extras) for at in analysis.row_order))
    place = {name: row for row, name in enumerate(names)}
    header, rows, bold = list(headings), [list(name) for name in names], set()
    for column, cells in analysis.columns.items():
        for domain in domains:
            title = analysis.measure if len(results.domains) == 1 else domain
            header.append(title.capitalize() if column == ONLY_COLUMN else f"{title.capitalize()}, {column}")
            for row in rows:
                row.append(DASH)
            for at in cells:
                position = place[_row_name(design.cells[at], extras)]
                rows[position][-1] = _entry(arms[domain][at], bool(results.failed.get(at)), analysis.digits)
                if domain == analysis.domain and at in analysis.best[column].bold:
                    bold.add((position, len(header) - 1))
    return Table(header, rows, _caption(analysis, bool(bold)), len(headings), bold)


def _row_name(cell: Cell, extras: list[str]) -> tuple[str, ...]:
    if cell.method is None:
        return tuple(cell.axes.values()) or (cell.label,)
    phases = (cell.method.pretrain, cell.method.adapt, cell.method.normalization)
    return (
        *(DASH if phase == "none" else phase for phase in phases),
        *(cell.extras.get(axis, DASH) for axis in extras),
    )


def _entry(arm: Arm, failed: bool, digits: int) -> str:
    if not arm.n:
        return "failed" if failed else "no result"
    marks = (f" {INCOMPLETE}n={arm.n}" if arm.missing else "") + (
        f" {DIVERGED}{len(arm.diverged)}" if arm.diverged else ""
    )
    return mean_and_sd(arm, digits) + marks


def _caption(analysis: Analysis, any_bold: bool) -> str:
    results, metric = analysis.results, analysis.options.metric
    sizes = sorted({arm.n + len(arm.missing) for arm in analysis.arms})
    n = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    unit = " in percent" if "accuracy" in metric and not analysis.small_scale else ""
    noun = ("seed" if results.paired else "run") + ("" if sizes == [1] else "s")
    sentences = [
        f"{metric.replace('_', ' ').capitalize()}{unit}: mean (sample standard deviation) over n = {n} {noun}."
    ]
    if any_bold:
        test = "t-tests paired by seed" if results.paired else "Welch t-tests"
        pairs = [str(best.contrasts[0].family_size) for best in analysis.best.values() if best.contrasts]
        family = (
            f"Holm-adjusted over all pairs of the column ({' and '.join(pairs)} test{'' if pairs == ['1'] else 's'})"
        )
        sentences.append(
            f"Bold: the best {analysis.measure} of a column and every cell not significantly worse, by "
            f"two-sided {test} "
            f"at 0.05, {family if analysis.options.bold == 'holm' else 'each against the best and uncorrected'}. "
            "Bold does not mean equivalent."
        )
        if 2 * sum(len(best.bold) for best in analysis.best.values()) > len(analysis.arms) > 2:
            sentences.append(
                "Here most cells are bold: the seeds are too few, or the cells too close, to separate them."
            )
    elif all(len(cells) > MAX_CELLS for cells in analysis.columns.values()):
        sentences.append(f"Nothing is bold: the rule is applied to columns of up to {count(MAX_CELLS, 'cell')}.")
    else:
        sentences.append("Nothing is bold, since no two complete cells of a column could be tested.")
    if any(arm.missing for arm in analysis.arms):
        sentences.append(f"{INCOMPLETE} Incomplete: seeds failed or have not run, and the cell cannot be bold.")
    if any(arm.diverged for arm in analysis.arms):
        sentences.append(
            f"{DIVERGED} This many seeds diverged. They count, at chance level if they left no usable weights."
        )
    return " ".join([*sentences, *results.notes])
