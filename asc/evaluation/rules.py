"""Rules that score a model on validation clips, to choose an epoch or a candidate. Higher is better, but for entropy.

SND: Saito et al., "Tune it the Right Way: Unsupervised Validation of Domain Adaptation via Soft Neighborhood Density",
ICCV 2021. Information maximisation: Krause, Perona and Gomes, NeurIPS 2010.
"""

import math

import numpy as np
from numpy.typing import NDArray

from asc.evaluation.scores import score
from asc.settings import Objective

TEMPERATURE = 0.05
# SND compares all pairs of clips, this many rows at a time.
ROWS = 1_024
NO_LABEL = -1
Probabilities = NDArray[np.float32]


def _entropy(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    p = probabilities.astype(np.float64)
    entropies: NDArray[np.float64] = -(p * np.log(np.where(p > 0, p, 1))).sum(axis=-1)
    return entropies


def soft_neighbourhood_density(probabilities: Probabilities) -> float:
    unit = probabilities.astype(np.float64) / np.linalg.norm(probabilities, axis=1, keepdims=True)
    total = 0.0
    for first in range(0, len(unit), ROWS):
        nearness = np.exp((unit[first : first + ROWS] @ unit.T - 1) / TEMPERATURE)
        np.fill_diagonal(nearness[:, first:], 0)
        total += _entropy(nearness / nearness.sum(axis=1, keepdims=True)).sum()
    return total / len(unit)


def rule_score(rule: Objective, probabilities: Probabilities, labels: NDArray[np.int64] | None) -> float:
    """Only the accuracies and the oracle have labels."""
    if labels is not None:
        scores = score(probabilities[labels != NO_LABEL], labels[labels != NO_LABEL], "")
        return scores["macro_accuracy"] if rule == "validation_macro_accuracy" else scores["accuracy"]
    if rule == "SND":
        return soft_neighbourhood_density(probabilities)
    mean_entropy = float(_entropy(probabilities).mean())
    return mean_entropy if rule == "entropy" else float(_entropy(probabilities.mean(axis=0))) - mean_entropy


def worst_score(rule: Objective, classes: int) -> float:
    """For a model that diverged. Scored as it predicts, alike for all clips, it would be the best by SND."""
    return {"entropy": math.log(classes), "IM": 0.0, "SND": 0.0}.get(rule, 100 / classes)


def best_epoch(rule: Objective, epochs: Probabilities, labels: NDArray[np.int64] | None) -> int | None:
    """Counted from 0, and the later on ties. None if no epoch's predictions are finite."""
    sign = -1 if rule == "entropy" else 1
    scores = {at: sign * rule_score(rule, own, labels) for at, own in enumerate(epochs) if np.isfinite(own).all()}
    return max(reversed(scores), key=scores.__getitem__, default=None)
