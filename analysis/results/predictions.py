"""What the stored per-clip probabilities say about each cell."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.results.evidence import CellEvidence
from analysis.results.scores import Array

MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Counts:
    confusion: Array
    """True class × predicted class, summed over seeds."""
    log_loss: Array
    """By true class, summed over clips and seeds."""
    correct: Array
    """Seeds × recording locations."""
    clips: NDArray[np.int64]
    """By recording location."""
    strata: NDArray[np.int64]
    """Of each location: its class where classes weigh alike, else all one."""

    def shares(self) -> Array:
        """The confusion matrix in percent of each true class. NaN for a class with no test clip."""
        return 100 * self.confusion / self._totals()[:, None]

    def class_log_loss(self) -> Array:
        return self.log_loss / self._totals()

    def _totals(self) -> Array:
        totals = self.confusion.sum(axis=1)
        return np.where(totals > 0, totals, np.nan)


def count_predictions(cell: CellEvidence, seeds: Iterable[int], domain: str, by_class: bool) -> Counts:
    mask = cell.test_set.mask(domain)
    labels = cell.test_set.labels[mask]
    groups = np.unique(cell.test_set.groups[mask], return_inverse=True)[1]
    units, locations, clips = np.unique(
        by_class * labels * len(groups) + groups, return_inverse=True, return_counts=True
    )
    truth = np.eye(len(cell.test_set.classes))[labels]
    confusion, log_loss, correct = np.zeros((truth.shape[1],) * 2), np.zeros(truth.shape[1]), []
    for seed in seeds:
        probabilities = cell.probabilities(seed)[mask]
        # As in scoring, tied classes share a clip.
        top = probabilities == probabilities.max(axis=1, keepdims=True)
        votes = top / top.sum(axis=1, keepdims=True)
        confusion += truth.T @ votes
        log_loss -= (truth * np.log(np.maximum(probabilities, MIN_PROBABILITY))).sum(axis=0)
        correct.append(np.bincount(locations, (votes * truth).sum(axis=1), len(clips)))
    return Counts(confusion, log_loss, np.array(correct), clips, units // len(groups))
