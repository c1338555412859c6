"""Two-sided t-tests of one arm against another, and Holm's adjustment over a family of them."""

import gc
import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.meta_analysis import effectsize_smd
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from analysis.results.scores import Arm, Array

ALPHA = 0.05
# A spread this small against the scores is rounding, not variance.
RELATIVE_TOLERANCE = 1e-9


@dataclass
class Contrast:
    """`cell` minus `against`. The fields are the columns of `tests.csv`, and None is what cannot be known."""

    family: str
    family_size: int
    cell: str
    against: str
    test: str
    n: int
    n_against: int
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    deviation: float | None = None
    """Of the differences if paired, else the root mean square of the two arms'."""
    t: float | None = None
    df: float | None = None
    p: float | None = None
    p_holm: float = 1.0
    effect_size: float | None = None
    effect_name: str | None = None
    win_rate: float | None = None
    bootstrap_low: float | None = None
    bootstrap_high: float | None = None
    margin: float | None = None
    p_equivalent: float | None = None
    p_equivalent_holm: float | None = None
    difference_without_diverged: float | None = None
    p_without_diverged: float | None = None
    splits: int | None = None
    splits_low: float | None = None
    splits_high: float | None = None
    p_splits: float | None = None
    p_splits_holm: float | None = None
    """If the cells are means over random splits, these five are the corrected test over those."""
    declared: bool = False
    """Whether the study set out to make this test. All such share one adjustment, and the rest are exploratory."""
    note: str = ""

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA

    @property
    def significant_over_splits(self) -> bool:
        return self.p_splits_holm is not None and self.p_splits_holm < ALPHA

    @property
    def equivalent(self) -> bool:
        return self.p_equivalent_holm is not None and self.p_equivalent_holm < ALPHA


def contrast(
    a: Arm, b: Arm, paired: bool, margin: float | None = None, summarised: bool = False, sign: int = 1
) -> Contrast:
    """`sign` is -1 if the lower score wins."""
    result = _test(a, b, paired, margin, summarised)
    if sign < 0 and result.win_rate is not None:
        result.win_rate = 1 - result.win_rate
    notes = [result.note] if result.note else []
    if dropped := sorted({*a.missing, *b.missing}):
        notes.append(f"incomplete: no score for {seed_list(dropped)}")
    if diverged := sorted(a.diverged | b.diverged):
        notes.append(f"diverged: {seed_list(diverged)}")
        without = _test(a.without_diverged(), b.without_diverged(), paired, None, summarised)
        result.difference_without_diverged, result.p_without_diverged = without.difference, without.p
    result.note = "; ".join(notes)
    return result


def as_family(name: str, contrasts: list[Contrast]) -> list[Contrast]:
    for one in contrasts:
        one.family = name
    return adjusted_together(contrasts)


def adjusted_together(contrasts: list[Contrast]) -> list[Contrast]:
    for one, adjusted in zip(contrasts, holm([one.p for one in contrasts]), strict=True):
        one.family_size, one.p_holm = len(contrasts), float(adjusted)
    for one, adjusted in zip(contrasts, holm([one.p_splits for one in contrasts]), strict=True):
        one.p_splits_holm = None if one.p_splits is None else float(adjusted)
    with_margin = [one for one in contrasts if one.margin is not None]
    for one, adjusted in zip(with_margin, holm([one.p_equivalent for one in with_margin]), strict=True):
        one.p_equivalent_holm = float(adjusted)
    return contrasts


def holm(p_values: Sequence[float | None] | Array) -> Array:
    """A test that could not be made counts as p = 1: the library can reject a NaN."""
    known = np.nan_to_num(np.array(p_values, dtype=np.float64), nan=1.0)
    # The library runs a full garbage collection per call, which takes 0.3 s once torch is loaded.
    gc.freeze()
    try:
        return np.asarray(multipletests(known, method="holm")[1]) if len(known) else known
    finally:
        gc.unfreeze()


def varies(spread: ArrayLike, scale: float) -> np.typing.NDArray[np.bool_]:
    return np.asarray(spread, dtype=np.float64) > RELATIVE_TOLERANCE * scale


def seed_list(seeds: Sequence[int]) -> str:
    """Such as `seeds 0, 3 to 19`."""
    runs = np.split(np.array(seeds), np.flatnonzero(np.diff(seeds) != 1) + 1)
    spans = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"seed{'s' if len(seeds) > 1 else ''} {', '.join(spans)}"


@contextmanager
def constant_arms_allowed() -> Iterator[None]:
    """SciPy warns about an arm without variance. Whether a test stands is decided by `varies`."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        yield


def _test(a: Arm, b: Arm, paired: bool, margin: float | None, summarised: bool) -> Contrast:
    x, y = a.values, b.values
    if paired:
        shared = [seed for seed in a.scores if seed in b.scores]
        x, y = np.array([a.scores[seed] for seed in shared]), np.array([b.scores[seed] for seed in shared])
    result = Contrast("", 1, a.label, b.label, "paired" if paired else "Welch", len(x), len(y), margin=margin)
    if len(x) and len(y):
        result.difference = float(x.mean() - y.mean())
    if min(len(x), len(y)) < 2:
        result.note = "untestable: fewer than two seeds"
        return result
    deviation = np.std(x - y, ddof=1) if paired else math.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
    if not varies(deviation, max(np.abs(x).max(), np.abs(y).max())):
        result.note = "untestable: the difference is the same for every seed"
        return result

    with constant_arms_allowed():
        if paired:
            outcome = stats.ttest_rel(x, y, nan_policy="raise")
            result.effect_name, result.effect_size = "d_z", float(outcome.statistic) / math.sqrt(len(x))
            result.win_rate = float(np.mean((x > y) + 0.5 * (x == y)))
        else:
            outcome = stats.ttest_ind(x, y, equal_var=False, nan_policy="raise")
            size, _ = effectsize_smd(x.mean(), x.std(ddof=1), len(x), y.mean(), y.std(ddof=1), len(y))
            result.effect_name, result.effect_size = "Hedges g", float(size)
            if not summarised:
                result.win_rate = float(stats.mannwhitneyu(x, y, method="asymptotic").statistic) / (len(x) * len(y))
        if margin is not None:
            tost = ttost_paired(x, y, -margin, margin) if paired else ttost_ind(x, y, -margin, margin, usevar="unequal")
            result.p_equivalent = max(float(np.squeeze(tost[0])), sys.float_info.min)
    result.deviation, result.t, result.df = float(deviation), float(outcome.statistic), float(outcome.df)
    result.p = max(float(outcome.pvalue), sys.float_info.min)
    result.ci_low, result.ci_high = map(float, outcome.confidence_interval(1 - ALPHA))
    return result
