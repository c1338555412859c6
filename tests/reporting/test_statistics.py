import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.results import results_of

from analysis.analyse import Analysis, Options
from analysis.findings import findings
from analysis.olvera2022.comparison import published
from analysis.results.design import Comparison
from analysis.results.scores import Arm
from analysis.stats.best import beaten
from analysis.stats.bootstrap import bootstrap_differences
from analysis.stats.power import seeds_needed
from analysis.stats.ttests import as_family, contrast, holm


def arm(values, label="x", **gaps):
    return Arm(label, dict(enumerate(map(float, values))), **gaps)


@pytest.fixture(scope="module")
def paper():
    """The published analysis, and each cell's place by (row of the paper, setting)."""
    analysis = published()
    rows = list(dict.fromkeys(cell.row_label for cell in analysis.design.cells))
    cells = {
        (rows.index(cell.row_label) + 1, cell.method.setting[:3]): at for at, cell in enumerate(analysis.design.cells)
    }
    assert analysis.row_order == list(range(45))
    return analysis, cells


@pytest.mark.parametrize(
    ("family", "setting", "rows", "p", "p_holm"),
    [
        *(
            ("CADA against ADA", *case)
            for case in [
                ("ind", (3, 2), 0.000483, 0.00774),
                ("ind", (14, 12), 0.0111, 0.133),
                ("ind", (19, 17), 1.17e-06, 1.99e-05),
                ("ind", (24, 23), 0.00307, 0.0430),
                ("dep", (14, 12), 0.0101, 0.131),
                ("dep", (19, 17), 0.00159, 0.0239),
                ("dep", (22, 21), 0.0169, 0.186),
                *(
                    ("ind", rows, p, None)
                    for rows, p in {
                        (6, 5): 0.0911,
                        (9, 8): 0.126,
                        (13, 11): 0.122,
                        (18, 16): 0.876,
                        (22, 21): 0.121,
                    }.items()
                ),
                *(
                    ("dep", rows, p, None)
                    for rows, p in {
                        (6, 5): 0.271,
                        (9, 8): 0.0979,
                        (13, 11): 0.906,
                        (18, 16): 0.776,
                        (24, 23): 0.712,
                    }.items()
                ),
            ]
        ),
        ("variance against mean only", "ind", (15, 10), 0.290, None),
        ("variance against mean only", "dep", (15, 10), 0.928, None),
        ("variance against mean only", "ind", (7, 4), 0.00546, 0.0218),
        ("variance against mean only", "dep", (7, 4), 0.887, None),
    ],
)
def test_golden_p_values(paper, family, setting, rows, p, p_holm):
    analysis, cells = paper
    test = analysis.families[family][cells[rows[0], setting], cells[rows[1], setting]]
    assert (test.test, test.family_size) == ("Welch", 17 if family.startswith("CADA") else 4)
    assert float(f"{test.p:.3g}") == p
    assert float(f"{test.p_holm:.3g}") == p_holm if p_holm else not test.significant


@pytest.mark.parametrize(
    ("setting", "top", "expected"),
    [
        ("ind", 9, {8: (0.126, None), 24: (0.0276, 0.0670), 6: (0.0223, 0.0670)}),
        ("dep", 24, {9: (0.837, None), 23: (0.712, None), 8: (0.125, None), 6: (0.0482, 0.193), 19: (0.0114, 0.0572)}),
    ],
)
def test_golden_tests_of_the_top_row(paper, setting, top, expected):
    analysis, cells = paper
    others = {row: analysis.arms[at] for (row, own), at in cells.items() if own == setting and row != top}
    tests = as_family(
        "top", [contrast(analysis.arms[cells[top, setting]], other, paired=False) for other in others.values()]
    )
    for row, test in zip(others, tests, strict=True):
        if row in expected:
            assert float(f"{test.p:.3g}") == expected[row][0]
            assert expected[row][1] in (None, float(f"{test.p_holm:.3g}"))


def test_golden_best_sets(paper):
    analysis, cells = paper
    row_of = {at: row for (row, _), at in cells.items()}
    uncorrected, best = (Analysis(analysis.results, Options(bold=rule)).best for rule in ("uncorrected", "best"))
    assert [{row_of[at] for at in column.bold} for column in uncorrected.values()] == [{8, 9}, {8, 9, 23, 24}]
    assert [{row_of[at] for at in column.bold} for column in best.values()] == [{9}, {24}]
    assert [column.contrasts[0].family_size for column in best.values()] == [276, 210]
    for column, marks in zip(analysis.columns.values(), best.values(), strict=True):
        values = {at: analysis.arms[at].values for at in column.cells}
        unbeaten = {
            at
            for at, own in values.items()
            if all(
                stats.ttest_ind(other, own, equal_var=False, alternative="greater").pvalue >= 0.05 / (len(values) - 1)
                for other in values.values()
            )
        }
        assert marks.may_be_best == unbeaten


@pytest.mark.parametrize(("seeds", "least_power"), [(3, 0.45), (5, 0.78), (20, 0.99)])
def test_the_true_best_keeps_its_mark_and_much_worse_cells_lose_theirs(seeds, least_power):
    """Coverage is lowest when all 24 cells are equal. Power is for means spread over 25 points."""
    random, means = np.random.default_rng(0), np.linspace(25, 0, 24)
    first, second = np.triu_indices(24, 1)

    def lose_their_mark(scores):
        order = np.argsort(-scores.mean(1))
        return order[beaten(stats.ttest_rel(scores[order][first], scores[order][second], axis=1).pvalue, 24)]

    coverage = np.mean([0 not in lose_their_mark(random.normal(0, 3, (24, seeds))) for _ in range(2_000)])
    lost = [lose_their_mark(random.normal(means[:, None], 3, (24, seeds))) for _ in range(200)]
    power = np.mean([np.isin(np.flatnonzero(means <= 20), cells) for cells in lost])
    print(f"Coverage {coverage:.1%}, power {power:.1%}")
    assert coverage >= 0.94 and power >= least_power


def test_only_what_was_declared_is_claimed_and_all_of_that_shares_one_adjustment():
    scores = np.random.default_rng(0).normal(size=(3, 2, 6)) + 4 * np.arange(2)[:, None]
    results = results_of(
        ["model", "loss"], {(m, loss): scores[i, j] for i, m in enumerate("abc") for j, loss in enumerate("xy")}
    )
    results.design.comparisons = [
        Comparison(name=name, cells={"model": name}, against={"model": "a"}) for name in ("b", "c")
    ]
    analysis = Analysis(results, Options())
    declared = [test for test in analysis.tests if test.declared]
    assert [test.family for test in declared] == ["b", "b", "c", "c"]
    assert [test.p_holm for test in declared] == pytest.approx(holm([test.p for test in declared]))
    # The loss has a large effect, which this study did not set out to test.
    about_loss = [finding.text for finding in findings(analysis) if "loss=" in finding.text]
    assert about_loss and all(text.startswith("Exploratory") for text in about_loss)
    assert not any("significant" in finding.text or "beats" in finding.text for finding in findings(analysis))


def test_a_paired_test_worked_by_hand():
    # The differences are 1, 2, 3, 6: mean 3, variance 14/3.
    test = contrast(Arm("a", {3: 46, 0: 11, 1: 22, 2: 33}), arm([10, 20, 30, 40]), paired=True, margin=8)
    error = math.sqrt(14 / 3 / 4)
    assert (test.difference, test.t, test.df, test.effect_size, test.win_rate) == pytest.approx(
        (3, 3 / error, 3, 3 / math.sqrt(14 / 3), 1)
    )
    assert (test.ci_low, test.ci_high) == pytest.approx((3 - 3.182446 * error, 3 + 3.182446 * error))
    assert (test.p, test.p_equivalent) == pytest.approx((2 * stats.t.sf(3 / error, 3), stats.t.sf(5 / error, 3)))


def test_a_welch_test_worked_by_hand():
    # The variances are 1 and 20/3.
    test = contrast(arm([4, 5, 6]), arm([0, 2, 4, 6]), paired=False)
    assert (test.t, test.df) == pytest.approx((2 / math.sqrt(2), 4 / ((1 / 3) ** 2 / 2 + (5 / 3) ** 2 / 3)))
    assert (test.effect_size, test.win_rate) == pytest.approx((2 / math.sqrt(22 / 5) * (1 - 3 / 19), 9 / 12))


@given(st.lists(st.none() | st.floats(1e-12, 1), min_size=1, max_size=12))
def test_holm_follows_its_definition(p_values):
    known = [1.0 if p is None else p for p in p_values]
    ordered = sorted(known)
    expected = [max(min(1, (len(known) - j) * q) for j, q in enumerate(ordered) if q <= p) for p in known]
    assert holm(p_values) == pytest.approx(expected)


@pytest.mark.parametrize("paired", [True, False])
def test_by_simulation_false_claims_are_rare_and_intervals_cover(paired):
    random, studies = np.random.default_rng(0), 1000
    false_claims, covered = 0, []
    for _ in range(studies):
        # No arm is better. Paired arms share each seed's luck, and the arms differ in variance.
        scores = 50 + random.normal(0, 4, 10) * paired + random.normal(size=(4, 10)) * [[1], [1], [2], [3]]
        tests = as_family("null", [contrast(arm(own), arm(scores[0]), paired) for own in scores[1:]])
        false_claims += any(test.significant for test in tests)
        covered += [test.ci_low <= 0 <= test.ci_high for test in tests]
    assert 0.02 < false_claims / studies <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / studies)
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize(
    ("effect", "alpha", "paired", "seeds"),
    [
        (0.5, 0.05, True, 34),
        (0.5, 0.05, False, 64),
        (0.661, 0.05, True, 20),
        (1.22, 0.005, False, 20),
        (50, 0.05, True, 2),
        (1e-4, 0.05, True, None),
    ],
)
def test_seeds_needed(effect, alpha, paired, seeds):
    assert seeds_needed(effect, alpha, paired) == seeds


@pytest.mark.parametrize("axis", [0, 1])
def test_the_bootstrap_sees_the_spread_of_seeds_and_of_locations(axis):
    gains = np.random.default_rng(0).normal(1, 2, 200)
    baseline = np.full((200, 200), 50.0)
    correct = np.array([baseline + np.expand_dims(gains, axis), baseline])
    ((low, high),) = bootstrap_differences(correct, np.full(200, 100), np.zeros(200, int), [(0, 1)])
    reach = 1.96 * gains.std() / math.sqrt(200)
    assert (low, high) == pytest.approx((gains.mean() - reach, gains.mean() + reach), abs=0.1 * reach)


def test_the_bootstrap_of_a_macro_accuracy_weighs_classes_alike_and_loses_none():
    # The first class has 100 locations and no gain, the second one location and a gain of 40 points.
    correct = np.full((2, 3, 101), 5.0)
    correct[0, :, -1] = 9
    assert bootstrap_differences(correct, np.full(101, 10), np.arange(101) // 100, [(0, 1)]) == pytest.approx(
        np.full((1, 2), 20)
    )


def test_an_axis_effect_uses_matched_pairs_and_not_marginal_means():
    noise = np.array([0.0, 1, -1])
    scores = {("x", "small"): 10 + noise, ("y", "small"): 12 + 2 * noise, ("y", "large"): 90 + noise}
    effect = Analysis(results_of(["method", "size"], scores), Options()).effects[0]
    assert (effect.cell, effect.against, effect.difference, effect.deviation) == ("method=y", "method=x", 2, 1)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("scores", [([5], [3]), ([5, 5, 5], [3, 3, 3]), ([0.1 + 0.2, 0.3], [0.1, 0.1]), ([], [1, 2])])
def test_what_cannot_be_tested_has_no_p_value(scores, paired):
    (test,) = as_family("one", [contrast(*map(arm, scores), paired)])
    assert (test.p, test.p_holm, test.ci_low) == (None, 1, None)
    assert test.note.startswith("untestable")


def test_missing_and_diverged_seeds_are_named():
    gappy = Arm("a", {0: 61, 2: 65, 3: 10, 4: 66}, missing=(1,), diverged=frozenset({3}))
    test = contrast(gappy, arm([60, 0, 62, 63, 64]), paired=True)
    assert (test.n, test.difference, test.difference_without_diverged) == (4, -11.75, 2)
    assert test.p_without_diverged == pytest.approx(stats.ttest_1samp([1, 3, 2], 0).pvalue)
    assert test.note == "incomplete: no score for seed 1; diverged: seed 3"
