"""The corrected resampled t-test (Nadeau and Bengio, "Inference for the Generalization Error", 2003).

Random splits of one corpus overlap, so their scores are alike. A plain t-test over them would claim far too much.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from scipy import stats

from analysis.results.scores import Array
from analysis.stats.ttests import ALPHA, varies

REDRAWS = frozenset({"data.split_seed", "data.fold"})
"""The axes whose test sets are random draws from one corpus."""


class OverSplits(NamedTuple):
    p: float
    low: float
    high: float


def corrected_test(differences: Array, test_ratio: float) -> OverSplits | None:
    """Tests one mean difference per split. `test_ratio` is the number of test clips for each training clip.

    It returns None if the differences do not vary.
    """
    splits = len(differences)
    if splits < 2 or not varies(differences.std(ddof=1), np.abs(differences).max()):
        return None
    mean, error = differences.mean(), math.sqrt((1 / splits + test_ratio) * differences.var(ddof=1))
    p = 2 * stats.t.sf(abs(mean) / error, splits - 1)
    low, high = stats.t.interval(1 - ALPHA, splits - 1, mean, error)
    return OverSplits(max(float(p), sys.float_info.min), float(low), float(high))
