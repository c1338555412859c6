"""A study on DCASE 2018 Task 1B beside Olvera, Vincent and Gasso (ICASSP 2022), whose Table 1 is `published.csv`."""

import csv
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from analysis.analyse import Analysis, Options
from analysis.results.evidence import EvaluationSet
from analysis.results.reading import read_results
from analysis.results.text_table import Columns, TextTable
from analysis.stats.families import PAPER_COMPARISONS
from analysis.stats.ttests import ALPHA, Contrast
from analysis.tables.table import Table
from analysis.wording import DASH, mean_and_sd, number, p_value

TEST_CLIPS = {"a": 2_518, "b": 180, "c": 180}
CLASSES = "airport bus metro metro_station park public_square shopping_mall street_pedestrian street_traffic tram"
AS_PRINTED = {
    "data.holdout": "0.1",
    "moments.standardize": "false",
    "features.sample_rate": "44100",
    "features.seconds": "10",
    "features.fft": "2048",
    "features.hop": "1024",
    "features.window": "hamming",
    "features.bands": "64",
    "model.name": "kaggle",
    "model.width": "1",
    "model.pool": "2",
    "pretrain.optimizer": "rmsprop",
    "pretrain.lr": "5e-05",
    "pretrain.batch": "16",
    "pretrain.epochs": "300",
    "pretrain.patience": "none",
    "pretrain.keep": "last",
    "adapt.lr": "5e-05",
    "adapt.batch": "16",
    "adapt.epochs": "300",
}


@cache
def published() -> Analysis:
    """Uncorrected Welch tests reproduce every claim of the paper, which names no test."""
    header, *rows = csv.reader(
        (files("analysis.olvera2022") / "published.csv").read_text(encoding="utf-8").splitlines()
    )
    table = TextTable(
        "published", list(range(2, len(rows) + 2)), dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    )
    return Analysis(read_results(table, Columns()), Options(bold="uncorrected"))


def paper_tables(analysis: Analysis) -> Iterator[tuple[str, Table]]:
    """Nothing, unless the study is on the paper's data and has cells of its table."""
    cells = analysis.evidence.cells if analysis.evidence else {}
    labels = {arm.label for arm in published().arms}
    shared = [at for at in cells if analysis.arms[at].label in labels and _is_task_1b(cells[at].test_set)]
    if not shared or analysis.measure != "target accuracy":
        return
    yield "Each cell beside the published one", _cells(analysis, set(shared))
    yield "The paper's claims", _claims(analysis)
    settings = cells[shared[0]].settings
    rows = [
        [name, settings[name], printed]
        for name, printed in AS_PRINTED.items()
        if settings.get(name, printed) != printed
    ]
    if settings["data.keep_parallel"] == "true":
        rows.append(["data.keep_parallel", "true", "false"])
    yield (
        "Departures from the paper as printed",
        Table(["Setting", "This study", "The paper"], rows, "" if rows else "There are none.", 3),
    )


def _is_task_1b(test_set: EvaluationSet) -> bool:
    sizes = {device: int(test_set.mask(device).sum()) for device in set(test_set.devices.tolist())}
    return sizes == TEST_CLIPS and test_set.source == "a" and test_set.classes == CLASSES.split()


def _cells(analysis: Analysis, shared: set[int]) -> Table:
    columns = [
        {arm.label: arm for arm in side.results.arms(domain, "accuracy")}
        for domain in ("source", "target")
        for side in (analysis, published())
    ]
    rows = []
    for arm in (analysis.arms[at] for at in analysis.row_order if at in shared):
        gap = arm.values.mean() - columns[-1][arm.label].values.mean()
        rows.append(
            [arm.label, str(arm.n), *(mean_and_sd(column[arm.label]) for column in columns), number(gap, signed=True)]
        )
    header = [
        "Cell",
        "n",
        "Source, this study",
        "Source, published",
        "Target, this study",
        "Target, published",
        "Target gap",
    ]
    return Table(
        header,
        rows,
        (
            "Published: Table 1 of Olvera, Vincent and Gasso (ICASSP 2022), over 20 runs. Those are not results of "
            "this study."
        ),
    )


def _claims(analysis: Analysis) -> Table:
    ours = {(test.family, test.cell, test.against): test for test in analysis.tests}
    rows = []
    for family in dict.fromkeys(comparison.name for comparison in PAPER_COMPARISONS):
        for theirs in published().families[family].values():
            if _direction(theirs) or family != PAPER_COMPARISONS[0].name:
                rows.append(_pair_claim(theirs, ours.get((family, theirs.cell, theirs.against))))
    for column, best in published().best.items():
        own = analysis.best.get(column)
        ranked = {
            analysis.arms[at].label: at
            for at in (analysis.columns[column].cells if own else ())
            if not analysis.arms[at].missing
        }
        whole = all(published().arms[at].label in ranked for at in published().columns[column].cells)
        for label in (published().arms[at].label for at in sorted(best.bold)):
            verdict = (
                "not tested"
                if not (own and own.bold and whole)
                else "holds"
                if ranked[label] in own.may_be_best
                else "does not hold"
            )
            rows.append([f"{label} is among the best of its column", verdict, DASH, DASH, DASH, DASH])
    caption = (
        "A difference holds if it is significant here, in the paper's direction, after Holm's adjustment. The best "
        "cells are those that the main table marks."
    )
    return Table(["Claim", "In this study", "Published difference", "Difference here", "p", "Holm p"], rows, caption, 2)


def _direction(test: Contrast) -> int:
    """The sign of a difference that is significant without correction."""
    if test.p is None or test.difference is None or test.p >= ALPHA:
        return 0
    return 1 if test.difference > 0 else -1


def _pair_claim(theirs: Contrast, ours: Contrast | None) -> list[str]:
    claimed = _direction(theirs)
    claim = f"{theirs.cell} {('does not differ from', 'beats', 'loses to')[claimed]} {theirs.against}"
    if ours is None or ours.p is None:
        return [claim, "not tested", number(theirs.difference, signed=True), DASH, DASH, DASH]
    if not claimed:
        verdict = "does not hold" if ours.significant else "no difference found"
    elif _direction(ours) == claimed:
        verdict = "holds" if ours.significant else "holds only without correction"
    else:
        verdict = "reversed" if ours.significant else "not confirmed"
    differences = (number(test.difference, signed=True) for test in (theirs, ours))
    return [claim, verdict, *differences, p_value(ours.p), p_value(ours.p_holm)]
