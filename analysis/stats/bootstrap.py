"""A t-test over seeds holds the test set fixed. This interval also resamples the recording locations."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from analysis.results.scores import Array
from analysis.stats.families import Pair
from analysis.stats.ttests import ALPHA

RESAMPLES = 2_000
GENERATOR_SEED = 0


def bootstrap_differences(
    correct: Array, clips: NDArray[np.int64], strata: NDArray[np.int64], pairs: list[Pair]
) -> Array:
    """Percentile intervals (pairs × 2) of differences in accuracy, with every arm scored on the same draws.

    `correct` counts clips by cell, seed and location, and `clips` counts them by location. Locations are drawn within
    their `strata`, which weigh alike, so that no class drops out of a macro accuracy.
    """
    first, second = np.array(pairs).T
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    alone = np.flatnonzero(sizes[stratum] == 1)

    def differences(seeds: NDArray[np.int64], *locations: NDArray[np.int64]) -> Array:
        drawn_seeds = np.bincount(seeds, minlength=len(seeds)) / len(seeds)
        drawn = np.bincount(np.concatenate([alone, *locations]), minlength=len(clips))
        weights = drawn / np.bincount(stratum, drawn * clips)[stratum] / len(sizes)
        accuracy: Array = 100 * (correct @ weights) @ drawn_seeds
        return accuracy[first] - accuracy[second]

    interval = stats.bootstrap(
        (np.arange(correct.shape[1]), *(np.flatnonzero(stratum == own) for own in np.flatnonzero(sizes > 1))),
        differences,
        paired=False,
        vectorized=False,
        n_resamples=RESAMPLES,
        confidence_level=1 - ALPHA,
        method="percentile",
        rng=np.random.default_rng(GENERATOR_SEED),
    ).confidence_interval
    return np.column_stack([interval.low, interval.high])
