"""Deep CORAL: Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation", ECCV Workshops 2016."""

from typing import Annotated

from torch import Tensor

from asc.methods.adaptation.joint import Alignment, AlignmentSettings
from asc.models.network import Network
from asc.schema import OmittedAt, UsualRange, Weight
from asc.settings import StatisticsBatch


class CORAL(Alignment):
    term = "covariance_distance"

    def gap(self, z_source: Tensor, z_target: Tensor, logits_target: Tensor, progress: Tensor) -> Tensor:
        """Returns ‖C_s − C_t‖²/(4d²). As ⟨AᵀA, BᵀB⟩ = ‖ABᵀ‖², it needs only batch × batch matrices."""
        s, t = ((z - z.mean(0)) / (len(z) - 1) ** 0.5 for z in (z_source, z_target))
        distance: Tensor = (s @ s.T).square().sum() + (t @ t.T).square().sum() - 2 * (s @ t.T).square().sum()
        return distance / (2 * z_source.shape[1]) ** 2


class CORALSettings(AlignmentSettings):
    batch: StatisticsBatch = 16
    # The division by 4d² makes this term far smaller than the other methods'.
    weight: Annotated[Weight, OmittedAt(1), UsualRange(0.1, 1_000)] = 1.0

    def make_loss(self, model: Network) -> CORAL:
        return CORAL(self.weight)
