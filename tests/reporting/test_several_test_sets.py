"""Cells with other test clips: their columns, their means, and the test over overlapping splits."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sweeps
from analysis.errors import ResultsError
from analysis.stats.splits import corrected_test


@pytest.fixture
def runs():
    """Three methods on three folds. The last fold is far easier than the others."""
    rows = pd.DataFrame(itertools.product(["none", "A", "B"], [1, 2, 3], range(6)), columns=["method", "fold", "seed"])
    noise = np.random.default_rng(0).normal(size=len(rows))
    return rows.assign(accuracy=50 + 20 * (rows.fold == 3) + 3 * (rows.method == "A") + noise)


def test_a_cell_is_only_tested_and_ranked_within_its_test_set(runs):
    outcome = sweeps.compare(runs.rename(columns={"fold": "test_set"}))
    assert {test["cell"][-1] == test["against"][-1] for test in outcome["tests"] if "effect" not in test["family"]} == {
        True
    }
    assert not any("test_set" in test["cell"] for test in outcome["tests"] if "effect" in test["family"])
    assert [cell["label"] for cell in outcome["cells"] if cell["bold"]] == ["A, 1", "A, 2", "A, 3"]
    assert sum(test["family"] == "against the baseline" for test in outcome["tests"]) == 6


def test_by_gives_each_seed_its_mean_over_the_other_axes(runs):
    runs = runs.assign(run=range(len(runs)))
    means = runs.groupby(["method", "seed"]).accuracy.mean()
    test = sweeps.compare(runs, by="method")["tests"][0]
    assert (test["cell"], test["against"], test["n"]) == ("A", "none", 6)
    assert test["p"] == pytest.approx(stats.ttest_rel(means["A"], means["none"]).pvalue)


def test_a_seed_that_lacks_a_fold_is_missing_and_a_method_that_lacks_one_is_not_compared(runs):
    outcome = sweeps.compare(runs.query("not (method == 'A' and fold == 1 and seed == 4)"), by="method")
    assert [cell["missing_seeds"] for cell in outcome["cells"]] == [[], [4], []]
    outcome = sweeps.compare(runs.query("not (method == 'B' and fold == 1)"), by="method")
    assert not any("B" in (test["cell"], test["against"]) for test in outcome["tests"])


def test_a_rerun_is_not_taken_for_a_fold(runs):
    twice = pd.concat([runs.query("fold == 1")] * 2).assign(run=range(36))
    with pytest.raises(ResultsError, match="a second score for one seed"):
        sweeps.compare(twice, by="method")


def test_the_corrected_test_is_a_t_test_with_a_wider_error():
    differences = np.array([1.0, 2.5, 0.5, 3.0, 2.0])
    plain = stats.ttest_1samp(differences, 0)
    assert corrected_test(differences, 0) == pytest.approx((plain.pvalue, *plain.confidence_interval()))
    assert corrected_test(differences, 0.25).p == pytest.approx(2 * stats.t.sf(plain.statistic / 1.5, 4))
    assert corrected_test(np.ones(5), 0.25) is None


def equal_methods_on_splits(random, tested):
    """Draws a corpus, and returns the difference in accuracy of two methods on each of its splits.

    Each fits the class means of its own half of the features, so neither is the better one.
    """
    # Each clip is multiplied by its class, +1 or −1.
    signed = random.normal(0.25, 1, (2, tested.shape[1], 8))
    directions = np.einsum("sc,mcf->smf", ~tested, signed)
    right = np.einsum("smf,mcf->smc", directions, signed) > 0
    accuracy = (right * tested[:, None]).sum(2) / tested.sum(1)[:, None]
    return accuracy[:, 0] - accuracy[:, 1]


@pytest.mark.parametrize(("kind", "splits"), [("repeats", 5), ("repeats", 10), ("repeats", 20), ("folds", 15)])
def test_over_overlapping_splits_only_the_corrected_test_keeps_false_claims_rare(kind, splits):
    random, clips, claims = np.random.default_rng(0), 200, []
    for _ in range(2_000):
        folds = np.array([random.permutation(clips) % 5 for _ in range(splits)])
        tested = folds == 0 if kind == "repeats" else np.array([one == fold for one in folds[:3] for fold in range(5)])
        differences = equal_methods_on_splits(random, tested)
        outcomes = [corrected_test(differences, ratio) for ratio in (1 / 4, 0)]
        claims.append([outcome is not None and outcome.p < 0.05 for outcome in outcomes])
    corrected, plain = np.mean(claims, axis=0)
    print(f"False claims: {corrected:.1%} corrected, {plain:.1%} plain")
    assert corrected <= 0.05 < 0.1 < plain
