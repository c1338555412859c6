"""DANN: Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 2016."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.methods.adaptation.joint import Alignment
from asc.settings import AdaptSettings


def reversed_gradient(z: Tensor, scale: Tensor) -> Tensor:
    """z forwards, and −scale times the gradient backwards."""
    return z.detach() - scale * (z - z.detach())


class DANN(Alignment):
    def __init__(self, embedding_size: int, classes: int, settings: AdaptSettings) -> None:
        super().__init__(embedding_size, classes, settings)
        hidden = settings.critic_hidden
        self.domain_classifier = nn.Sequential(nn.Linear(embedding_size, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def gap(self, z_source: Tensor, z_target: Tensor, progress: Tensor) -> Tensor:
        """The domain classifier's cross-entropy, which the extractor raises with γ = 2/(1 + e^(−10q)) − 1."""
        gamma = 2 / (1 + torch.exp(-10 * progress)) - 1
        logits = self.domain_classifier(reversed_gradient(torch.cat([z_source, z_target]), gamma)).squeeze(1)
        is_target = torch.arange(len(logits), device=logits.device) >= len(z_source)
        return functional.binary_cross_entropy_with_logits(logits, is_target.to(logits.dtype))
