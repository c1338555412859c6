"""The marks of a column: its best mean, and the cells that may be the best (multiple comparisons with the best)."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import stats

from analysis.results.scores import Arm, Array
from analysis.stats.ttests import ALPHA, Contrast, constant_arms_allowed, contrast, holm, varies

BoldRule = Literal["best", "uncorrected"]
MAX_CELLS = 2_000


@dataclass(frozen=True)
class BestSet:
    top: int | None = None
    bold: frozenset[int] = frozenset()
    may_be_best: frozenset[int] = frozenset()
    """The cells that no other is shown to beat. The true best is among them in 95% of studies."""
    contrasts: list[Contrast] = field(default_factory=list)
    """The top cell against each other. The best is picked from the data, so Holm runs over all pairs of the column."""


def best_set(name: str, arms: dict[int, Arm], paired: bool, summarised: bool, sign: int, rule: BoldRule) -> BestSet:
    """Incomplete cells get no mark. With `uncorrected`, whatever a plain test cannot tell from the top is bold too."""
    means = {cell: sign * arm.values.mean() for cell, arm in arms.items() if arm.n and not arm.missing}
    if not 1 < len(means) <= MAX_CELLS:
        return BestSet()
    top, *others = ranked = sorted(means, key=lambda cell: -means[cell])
    p_values = _all_pairs([arms[cell] for cell in ranked], paired)
    # With the top cell first, its own tests lead the list.
    adjusted = dict(zip(others, holm(p_values).tolist(), strict=False))
    contrasts = {cell: contrast(arms[top], arms[cell], paired, None, summarised, sign) for cell in means if cell != top}
    for cell, test in contrasts.items():
        test.family, test.family_size = f"best of {name}", len(p_values)
        test.p_holm = 1.0 if test.p is None else max(adjusted[cell], test.p)
    bold = {cell for cell in means if means[cell] == means[top]}
    if rule == "uncorrected":
        bold |= {cell for cell, test in contrasts.items() if test.p is not None and test.p >= ALPHA}
    unbeaten = set(ranked).difference(np.array(ranked)[beaten(p_values, len(ranked))].tolist())
    return BestSet(top, frozenset(bold), frozenset(unbeaten if rule == "best" else bold), list(contrasts.values()))


def beaten(p_values: Array, cells: int) -> np.typing.NDArray[np.intp]:
    """Returns the ranks of the cells that a better one beats in a one-sided test at 0.05 / (cells − 1).

    `p_values` are the two-sided ones of all pairs, of cells in their order from the best mean to the worst.
    """
    _, worse = np.triu_indices(cells, 1)
    return np.unique(worse[p_values / 2 < ALPHA / (cells - 1)])


def _all_pairs(arms: list[Arm], paired: bool) -> Array:
    """Returns the two-sided p of each arm against each later one. It is NaN if the pair cannot be tested."""
    if min(arm.n for arm in arms) < 2 and paired:
        return np.full(len(arms) * (len(arms) - 1) // 2, np.nan)
    scale, p_values = max(np.abs(arm.values).max() for arm in arms), []
    scores = np.array([arm.values if paired else (arm.mean, arm.sd, arm.n) for arm in arms], dtype=np.float64)
    with constant_arms_allowed():
        for place, first in enumerate(scores[:-1]):
            rest = scores[place + 1 :]
            if paired:
                p, spread = stats.ttest_rel(first[None], rest, axis=1).pvalue, (first - rest).std(axis=1)
            else:
                p = stats.ttest_ind_from_stats(*first, *rest.T, equal_var=False).pvalue
                spread = np.maximum(first[1], rest[:, 1])
            p_values.append(np.where(varies(spread, scale), p, np.nan))
    return np.concatenate(p_values)
