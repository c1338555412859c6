"""MCC: Jin, Wang, Long and Wang, "Minimum Class Confusion for Versatile Domain Adaptation", ECCV 2020."""

from typing import Annotated

from torch import Tensor

from asc.methods.adaptation.joint import Alignment, AlignmentSettings
from asc.models.network import Network
from asc.schema import Positive, UsualRange

# A class that no clip of the batch is given has no confusion to normalise.
MIN_ROW_SUM = 1e-12


class MCC(Alignment):
    term = "class_confusion"

    def __init__(self, weight: float, temperature: float) -> None:
        super().__init__(weight)
        self.temperature = temperature

    def gap(self, z_source: Tensor, z_target: Tensor, logits_target: Tensor, progress: Tensor) -> Tensor:
        """Returns the mean share by which a class is confused with the others. Surer clips weigh more."""
        log_probabilities = (logits_target / self.temperature).log_softmax(1)
        probabilities = log_probabilities.exp()
        entropy = -(probabilities * log_probabilities).sum(1).detach()
        sureness = 1 + (-entropy).exp()
        confusion = (probabilities * (sureness / sureness.mean())[:, None]).T @ probabilities
        row_sums = confusion.sum(1)
        return ((row_sums - confusion.diagonal()) / row_sums.clamp_min(MIN_ROW_SUM)).mean()


class MCCSettings(AlignmentSettings):
    temperature: Annotated[Positive, UsualRange(1, 4)] = 2.5
    """The target's logits are divided by this, which softens their probabilities."""

    def make_loss(self, model: Network) -> MCC:
        return MCC(self.weight, self.temperature)
