"""The table that sets a study on TAU 2022 beside the official baseline."""

import numpy as np
import pytest
from support.results import results_of

from analysis.analyse import Analysis, Options
from analysis.dcase_task1 import DEVICES, baseline_tables
from analysis.results.evidence import CellEvidence, EvaluationSet, Evidence


def tables(test_clips):
    results = results_of(["data.fraction"], {("0.05",): [41, 43], ("0.3",): [50, 52], ("1",): [58, 59]})
    results.scores["macro_accuracy"] = results.scores.pop("accuracy")
    results.scores["domain"] = "all"
    clips = np.zeros(test_clips, int)
    test_set = EvaluationSet(list("0123456789"), "labelled", clips, clips, clips, {}, 0, {"all": DEVICES})
    cells = {
        place: CellEvidence(test_set, cell.axes | {"finetune.per_device": "false"}, None, None, 1, 2, 3, [], [])
        for place, cell in enumerate(results.design.cells)
    }
    return list(baseline_tables(Analysis(results, Options(metric="macro_accuracy"), Evidence(cells, [], {}, {}))))


def test_the_official_shares_get_their_published_figures():
    ((_, table),) = tables(29_680)
    assert table.rows == [
        ["0.05", "2024", "42.00 (1.41)", "42.40 (0.42)", "−0.40"],
        ["1", "2024", "58.50 (0.71)", "56.99 (1.11)", "+1.51"],
    ]


@pytest.mark.parametrize("test_clips", [2_968, 29_679])
def test_another_test_set_gets_none(test_clips):
    assert tables(test_clips) == []
