"""A t-test over seeds holds the test set fixed. This interval also resamples the recording locations."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from analysis.results import Array
from analysis.stats.families import Pair
from analysis.stats.ttests import ALPHA

RESAMPLES = 2_000
GENERATOR_SEED = 0


def bootstrap_differences(correct: Array, clips: NDArray[np.int64], pairs: list[Pair]) -> Array:
    """Percentile intervals (pairs × 2) of differences in accuracy, with every arm scored on the same draws.

    `correct` counts clips by cell, seed and location, and `clips` counts them by location.
    """
    first, second = np.array(pairs).T

    def differences(seeds: NDArray[np.int64], locations: NDArray[np.int64]) -> Array:
        drawn_seeds = np.bincount(seeds, minlength=len(seeds)) / len(seeds)
        drawn_locations = np.bincount(locations, minlength=len(locations)).astype(np.float64)
        accuracy: Array = 100 * (correct @ drawn_locations) @ drawn_seeds / (clips @ drawn_locations)
        return accuracy[first] - accuracy[second]

    interval = stats.bootstrap(
        (np.arange(correct.shape[1]), np.arange(correct.shape[2])),
        differences,
        paired=False,
        vectorized=False,
        n_resamples=RESAMPLES,
        confidence_level=1 - ALPHA,
        method="percentile",
        rng=np.random.default_rng(GENERATOR_SEED),
    ).confidence_interval
    return np.column_stack([interval.low, interval.high])
