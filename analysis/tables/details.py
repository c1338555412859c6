"""The report's tables beyond the main one."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from analysis.analyse import Analysis
from analysis.results.design import describe_field, has_field
from analysis.results.evidence import EvaluationSet, Evidence
from analysis.results.scores import Results
from analysis.stats.bootstrap import GENERATOR_SEED, RESAMPLES
from analysis.stats.power import MAX_SEEDS, POWER
from analysis.stats.ttests import Contrast, seed_list
from analysis.tables.table import Table
from analysis.wording import DASH, count, interval, mean_and_sd, number, p_value

MOST_CONFUSION_ENTRIES = 50_000


class FamilyTable(NamedTuple):
    title: str
    tests: list[Contrast]
    table: Table


def tests_by_family(analysis: Analysis) -> Iterator[FamilyTable]:
    for name, grouped in groupby(analysis.tests, lambda test: test.family):
        tests = list(grouped)
        kind = "Declared" if tests[0].declared else "Exploratory"
        yield FamilyTable(f"{kind}: {name}", tests, _tests_table(analysis, tests))


def _tests_table(analysis: Analysis, tests: list[Contrast]) -> Table:
    digits, first = analysis.digits, tests[0]
    columns = {
        "Cell": [test.cell for test in tests],
        "Against": [test.against for test in tests],
        "n": [str(test.n) if test.n == test.n_against else f"{test.n}, {test.n_against}" for test in tests],
        "Difference": [number(test.difference, digits, signed=True) for test in tests],
        "95% interval": [interval(test.ci_low, test.ci_high, digits) for test in tests],
        "Bootstrap interval": [interval(test.bootstrap_low, test.bootstrap_high, digits) for test in tests],
        "p": [p_value(test.p) for test in tests],
        "Holm p": [DASH if test.p is None else p_value(test.p_holm) for test in tests],
        "Interval over splits": [interval(test.splits_low, test.splits_high, digits) for test in tests],
        "Holm p over splits": [p_value(test.p_splits_holm) for test in tests],
        "d_z" if analysis.results.paired else "Hedges g": [number(test.effect_size, 2) for test in tests],
        "Wins": [DASH if test.win_rate is None else f"{test.win_rate:.0%}" for test in tests],
        "Margin": [number(test.margin, digits) for test in tests],
        "Equivalence Holm p": [
            DASH if test.p_equivalent is None else p_value(test.p_equivalent_holm) for test in tests
        ],
        "Difference without diverged": [
            number(test.difference_without_diverged, digits, signed=True) for test in tests
        ],
        "p without diverged": [p_value(test.p_without_diverged) for test in tests],
        "Note": [test.note or DASH for test in tests],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) != {DASH}}
    kind = "t-tests paired by seed" if analysis.results.paired else "Welch t-tests"
    caption = (
        f"{analysis.measure.capitalize()}, by two-sided {kind}. Holm's adjustment covers "
        f"{count(first.family_size, 'test')}{', which are all the declared ones' if first.declared else ''}. "
        "Intervals are unadjusted."
    )
    if "Holm p over splits" in shown:
        caption += " The test over the splits is corrected for their overlap (Nadeau and Bengio, 2003)."
    if "Bootstrap interval" in shown:
        locations = " or ".join(map(str, sorted({len(counts.clips) for counts in analysis.counts.values()})))
        caption += (
            f" The bootstrap draws seeds and {locations} recording locations {RESAMPLES:,} times, from generator seed "
            f"{GENERATOR_SEED}."
        )
    bold = {(row, list(shown).index("Holm p")) for row, test in enumerate(tests) if test.significant}
    return Table(list(shown), [list(row) for row in zip(*shown.values(), strict=True)], caption, 2, bold)


def seeds_table(analysis: Analysis) -> Table | None:
    if not (needs := analysis.seeds_needed):
        return None
    rows = [
        [
            f"{need.gain:g}",
            *(f"over {MAX_SEEDS:,}" if seeds is None else f"{seeds:,}" for seeds in (need.one_test, need.whole_family)),
        ]
        for need in needs
    ]
    caption = (
        f"Seeds that a new study needs for {POWER:.0%} power at 0.05, if scores are normal and vary as here (median "
        f"deviation {number(needs[0].deviation, analysis.digits)}). Fix the number first: never add seeds until a "
        "test passes."
    )
    return Table(["Gain to detect", "For one test", f"For a family of {needs[0].tests}"], rows, caption, 0)


def gaps_table(analysis: Analysis) -> Table | None:
    rows = []
    for at in analysis.row_order:
        arm, failed = analysis.arms[at], analysis.results.failed.get(at, set())
        kinds = (sorted(failed), [seed for seed in arm.missing if seed not in failed], sorted(arm.diverged))
        if any(kinds):
            without = mean_and_sd(arm.without_diverged(), analysis.digits) if arm.diverged else DASH
            rows.append([arm.label, *(seed_list(seeds) if seeds else DASH for seeds in kinds), without])
    return Table(["Cell", "Failed", "Missing", "Diverged", "Without diverged seeds"], rows, labels=4) if rows else None


def device_tables(analysis: Analysis) -> Iterator[tuple[str, Table]]:
    results = analysis.results
    if len(results.domains) < 3:
        return
    test_set = next((cell.test_set for cell in analysis.evidence.cells.values()), None) if analysis.evidence else None
    if test_set and not test_set.pools and len(analysis.given.design.test_sets) == 1:
        results = _with_device_groups(results, test_set)
    accuracy = "macro_accuracy" if test_set and test_set.pools else "accuracy"
    for metric, digits in ((accuracy, analysis.digits), ("log_loss", 2)):
        if metric in results.scores.columns:
            arms = [results.arms(domain, metric) for domain in results.domains]
            rows = [
                [analysis.arms[at].label, *(mean_and_sd(own[at], digits) for own in arms)] for at in analysis.row_order
            ]
            title = f"{metric.replace('_', ' ').capitalize()} by device"
            yield (
                title,
                Table(["Cell", *results.domains], rows, f"{title}: mean (sample standard deviation) over seeds."),
            )


def _with_device_groups(results: Results, test_set: EvaluationSet) -> Results:
    """DCASE's groups: real recorders, those it simulated (s1, s2, …), and those with no training clips."""
    devices = list(dict.fromkeys(test_set.devices.tolist()))
    simulated = [device for device in devices if re.fullmatch(r"s\d+", device)]
    groups = {
        "real devices": [device for device in devices if simulated and device not in simulated],
        "simulated devices": simulated,
        "unseen devices": [device for device in devices if device not in test_set.training_clips],
    }
    metrics, frames = ["accuracy", "log_loss"], [results.scores]
    for name, members in groups.items():
        rows = results.scores[results.scores["domain"].isin(members)].set_index(["cell", "seed"])
        totals = rows[metrics].mul(rows["n"], axis=0).groupby(level=[0, 1]).sum()
        frames.append(totals.div(rows["n"].groupby(level=[0, 1]).sum(), axis=0).reset_index().assign(domain=name))
    return Results(results.design, pd.concat([frame for frame in frames if len(frame)]))


def class_tables(analysis: Analysis, evidence: Evidence) -> Iterator[tuple[str, Table]]:
    cells = [at for at in analysis.row_order if at in analysis.counts and at in evidence.cells]
    classes = list(dict.fromkeys(name for at in cells for name in evidence.cells[at].test_set.classes))
    for title, digits, values in (
        ("Accuracy", 1, {at: np.diag(analysis.counts[at].shares()) for at in cells}),
        ("Log loss", 2, {at: analysis.counts[at].class_log_loss() for at in cells}),
    ):
        rows = []
        for at in cells:
            own = dict(zip(evidence.cells[at].test_set.classes, values[at].tolist(), strict=True))
            rows.append([analysis.arms[at].label, *(number(own.get(name), digits) for name in classes)])
        if rows:
            yield f"{title} by class", Table(["Cell", *classes], rows, f"On {analysis.domain} clips; mean over seeds.")


def confusion_tables(analysis: Analysis, evidence: Evidence) -> Iterator[tuple[str, Table]]:
    entries = 0
    for at in (at for at in analysis.row_order if at in analysis.counts and at in evidence.cells):
        classes = evidence.cells[at].test_set.classes
        if (entries := entries + len(classes) ** 2) > MOST_CONFUSION_ENTRIES:
            return
        shares = analysis.counts[at].shares().tolist()
        rows = [[name, *(number(share, 0) for share in row)] for name, row in zip(classes, shares, strict=True)]
        caption = "Each row gives, in percent, what the clips of a class were taken for."
        yield (
            analysis.arms[at].label,
            Table(["True class", *classes], rows, caption, bold={(n, n + 1) for n in range(len(rows))}),
        )


def size_table(analysis: Analysis, evidence: Evidence) -> Table | None:
    sizes: dict[tuple[str, ...], list[str]] = {}
    for at, cell in evidence.cells.items():
        derived_columns = analysis.design.cells[at].derived_columns
        field = (
            (derived_columns["model.rho"], describe_field(derived_columns))
            if has_field(derived_columns)
            else (DASH, DASH)
        )
        sizes.setdefault((*cell.cost_texts, *field), []).append(analysis.arms[at].label)
    width = 6 if any(has_field(cell.derived_columns) for cell in analysis.design.cells) else 4
    rows = [["every cell" if len(sizes) == 1 else "; ".join(labels), *size][:width] for size, labels in sizes.items()]
    caption = "The network used at inference. MACs are those of its convolutions, linear layers and batch norms."
    return (
        Table(["Cells", "Parameters", "Bytes", "MACs per clip", "ρ", "Receptive field"][:width], rows, caption)
        if rows
        else None
    )


def pseudo_label_table(analysis: Analysis, evidence: Evidence) -> Table | None:
    rows = []
    for at, cell in evidence.cells.items():
        if accepted := [own for own, _ in cell.pseudo_labels]:
            counts = (cell.pseudo_labels[0][1], round(np.mean(accepted)), min(accepted), max(accepted))
            rows.append([analysis.arms[at].label, *(f"{clips:,}" for clips in counts)])
    caption = "Over seeds and rounds. Pseudo-labels only train: every score is on true labels."
    return Table(["Cell", "Unlabelled clips", "Accepted, mean", "Fewest", "Most"], rows, caption) if rows else None
