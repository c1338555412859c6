"""DANN: Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 2016."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.methods.adaptation.joint import Alignment, AlignmentSettings
from asc.models.network import Network
from asc.settings import LayerSize


def reversed_gradient(z: Tensor, scale: Tensor) -> Tensor:
    """Passes z forwards, and −scale times the gradient backwards."""
    return z.detach() - scale * (z - z.detach())


class DANN(Alignment):
    term = "domain_loss"

    def __init__(self, weight: float, embedding_size: int, hidden: int) -> None:
        super().__init__(weight)
        self.domain_classifier = nn.Sequential(nn.Linear(embedding_size, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def gap(self, z_source: Tensor, z_target: Tensor, logits_target: Tensor, progress: Tensor) -> Tensor:
        """Returns the domain classifier's loss, which the extractor raises with γ = 2/(1 + e^(−10q)) − 1."""
        gamma = 2 / (1 + torch.exp(-10 * progress)) - 1
        logits = self.domain_classifier(reversed_gradient(torch.cat([z_source, z_target]), gamma)).squeeze(1)
        is_target = torch.arange(len(logits), device=logits.device) >= len(z_source)
        return functional.binary_cross_entropy_with_logits(logits, is_target.to(logits.dtype))


class DANNSettings(AlignmentSettings):
    critic_hidden: LayerSize = 256
    """The size of the domain classifier's hidden layer."""

    def make_loss(self, model: Network) -> DANN:
        return DANN(self.weight, model.embedding_size, self.critic_hidden)

    def extra_parameters(self, embedding_size: int, classes: int) -> int:
        return embedding_size * self.critic_hidden
