"""Rules that score a model on validation clips, to choose an epoch or a search's candidate."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from asc.evaluation.scores import Score, score
from asc.plugins import Plugin

NO_LABEL = -1
SND_TEMPERATURE = 0.05
# SND compares all pairs of clips, this many rows at a time.
SND_ROWS = 1_024

Probabilities = NDArray[np.float32]
Labels = NDArray[np.int64] | None


class SelectionRule(Plugin):
    """The plug-in of a rule. By default it reads the target devices' validation clips, without their labels."""

    section = "select"
    on_target: ClassVar[bool] = True
    """Whether it scores the targets' validation clips, and not the source's."""
    reads_labels: ClassVar[bool] = False
    """Whether it gets the clips' labels. With the targets' labels, whatever it chooses is marked as an oracle's."""
    lower_is_better: ClassVar[bool] = False
    measure: ClassVar[str | None] = None
    """The name of its score in a table, if that is not the rule's own name."""

    @abstractmethod
    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        """Scores a model by its predictions, which are clips × classes."""

    def score_of_divergence(self, classes: int) -> float:
        """Returns the score of a model that diverged. It must not be better than that of any working model."""
        return 1e9 if self.lower_is_better else -1e9

    @classmethod
    def is_oracle(cls) -> bool:
        return cls.on_target and cls.reads_labels

    def score_on(self, probabilities: Probabilities, labels: Labels) -> float:
        """Calls `score`, on the clips that have a label if it reads labels."""
        if labels is None:
            return float(self.score(probabilities, None))
        return float(self.score(probabilities[labels != NO_LABEL], labels[labels != NO_LABEL]))

    def best_epoch(self, epochs: Probabilities, labels: Labels) -> int | None:
        """Returns the index of the best epoch, and the later on ties. It returns None if no epoch can be scored."""
        sign = -1 if self.lower_is_better else 1
        finite = (epoch for epoch in reversed(range(len(epochs))) if np.isfinite(epochs[epoch]).all())
        merits = {epoch: sign * self.score_on(epochs[epoch], labels) for epoch in finite}
        return max((epoch for epoch in merits if not math.isnan(merits[epoch])), key=merits.__getitem__, default=None)


class ValidationAccuracy(SelectionRule):
    """The accuracy on the labelled validation clips."""

    on_target, reads_labels = False, True

    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        return _scores(probabilities, labels)["accuracy"]

    def score_of_divergence(self, classes: int) -> float:
        return 100 / classes


class ValidationMacroAccuracy(ValidationAccuracy):
    """The mean of the classes' accuracies on the labelled validation clips."""

    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        return _scores(probabilities, labels)["macro_accuracy"]


class Oracle(ValidationAccuracy):
    """The accuracy on the targets' validation clips, by labels that a user would not have."""

    on_target = True
    measure = "target validation accuracy"


class Entropy(SelectionRule):
    """The mean entropy of the predictions."""

    lower_is_better = True

    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        return float(_entropy(probabilities).mean())

    def score_of_divergence(self, classes: int) -> float:
        return math.log(classes)


class InformationMaximisation(SelectionRule):
    """The entropy of the mean prediction, less the mean entropy (Krause, Perona and Gomes, NeurIPS 2010)."""

    measure = "information maximisation"

    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        return float(_entropy(probabilities.mean(axis=0))) - float(_entropy(probabilities).mean())

    def score_of_divergence(self, classes: int) -> float:
        return 0.0


class SoftNeighbourhoodDensity(SelectionRule):
    """Saito et al., "Tune it the Right Way: Unsupervised Validation of Domain Adaptation via Soft Neighborhood
    Density", ICCV 2021."""

    measure = "soft neighbourhood density"

    def score(self, probabilities: Probabilities, labels: Labels) -> float:
        unit = probabilities.astype(np.float64) / np.linalg.norm(probabilities, axis=1, keepdims=True)
        total = 0.0
        for first in range(0, len(unit), SND_ROWS):
            nearness = np.exp((unit[first : first + SND_ROWS] @ unit.T - 1) / SND_TEMPERATURE)
            np.fill_diagonal(nearness[:, first:], 0)
            total += _entropy(nearness / nearness.sum(axis=1, keepdims=True)).sum()
        return total / len(unit)

    def score_of_divergence(self, classes: int) -> float:
        # Scored as it predicts, alike for all clips, such a model would be the best.
        return 0.0


def _scores(probabilities: Probabilities, labels: Labels) -> Score:
    assert labels is not None
    return score(probabilities, labels, "")


def _entropy(probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    from scipy.special import entr

    entropies: NDArray[np.float64] = entr(probabilities.astype(np.float64)).sum(axis=-1)
    return entropies
