"""The bold rule: the best mean of a column, and every cell that is not significantly below it."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import stats

from analysis.results.scores import Arm, Array
from analysis.stats.ttests import ALPHA, Contrast, constant_arms_allowed, contrast, holm, varies

BoldRule = Literal["holm", "uncorrected"]
MAX_CELLS = 2_000


@dataclass(frozen=True)
class BestSet:
    top: int | None = None
    bold: frozenset[int] = frozenset()
    contrasts: list[Contrast] = field(default_factory=list)
    """The top cell against each other. The best is picked from the data, so Holm runs over all pairs of the column."""


def best_set(name: str, arms: dict[int, Arm], paired: bool, summarised: bool, sign: int, rule: BoldRule) -> BestSet:
    """Incomplete and untestable cells are never bold."""
    eligible = {cell: arm for cell, arm in arms.items() if not arm.missing and arm.n > 1}
    if not 1 < len(eligible) <= MAX_CELLS:
        return BestSet()
    top = max(eligible, key=lambda cell: sign * eligible[cell].values.mean())
    others = [cell for cell in eligible if cell != top]
    # With the top cell first, its own tests lead the list.
    adjusted = holm(_all_pairs([eligible[cell] for cell in (top, *others)], paired))
    contrasts = [contrast(eligible[top], eligible[cell], paired, summarised=summarised, sign=sign) for cell in others]
    bold = set()
    for cell, one, p_holm in zip(others, contrasts, adjusted, strict=False):
        one.family, one.family_size = f"best of {name}", len(adjusted)
        if one.p is not None:
            one.p_holm = max(float(p_holm), one.p)
            bold.add(top)
            if (one.p_holm if rule == "holm" else one.p) >= ALPHA:
                bold.add(cell)
    # A cell with the very scores of the top cell is the top cell as much as it is.
    twins = {cell for cell in others if bold and eligible[cell].scores == eligible[top].scores}
    return BestSet(top, frozenset(bold | twins), contrasts)


def _all_pairs(arms: list[Arm], paired: bool) -> Array:
    scale = max(np.abs(arm.values).max() for arm in arms)
    scores = np.array([arm.values for arm in arms]) if paired else np.array([(arm.mean, arm.sd, arm.n) for arm in arms])
    p_values = []
    with constant_arms_allowed():
        for at, own in enumerate(scores[:-1]):
            rest = scores[at + 1 :]
            if paired:
                p, spread = stats.ttest_rel(own[None], rest, axis=1).pvalue, (own - rest).std(axis=1)
            else:
                p, spread = (
                    stats.ttest_ind_from_stats(*own, *rest.T, equal_var=False).pvalue,
                    np.maximum(own[1], rest[:, 1]),
                )
            p_values.append(np.where(varies(spread, scale), p, np.nan))
    return np.concatenate(p_values)
