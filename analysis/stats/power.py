"""How many seeds a next study needs, with this one as its pilot."""

import bisect
from dataclasses import dataclass

import numpy as np
from statsmodels.stats.power import TTestIndPower, TTestPower

from analysis.stats.ttests import ALPHA, Contrast

POWER = 0.8
MAX_SEEDS = 100_000


@dataclass(frozen=True)
class SeedsNeeded:
    gain: float
    deviation: float
    tests: int
    one_test: int | None
    whole_family: int | None
    """None beyond `MAX_SEEDS`."""


def seeds_needed(effect: float, alpha: float, paired: bool) -> int | None:
    model = TTestPower() if paired else TTestIndPower()

    def enough(seeds: int) -> bool:
        # Far into the tail the library's power is NaN, where it is in fact 1.
        return not model.power(effect, seeds, alpha) < POWER

    seeds = range(2, MAX_SEEDS + 1)
    at = bisect.bisect_left(seeds, True, key=enough)
    return seeds[at] if at < len(seeds) else None


def plan_seeds(family: list[Contrast], gains: list[float], paired: bool) -> list[SeedsNeeded]:
    """From the family's median deviation."""
    deviations = [one.deviation for one in family if one.deviation]
    if not deviations:
        return []
    deviation, tests = float(np.median(deviations)), len(family)
    return [
        SeedsNeeded(
            gain, deviation, tests, *(seeds_needed(gain / deviation, alpha, paired) for alpha in (ALPHA, ALPHA / tests))
        )
        for gain in gains
    ]
