"""TENT: Wang, Shelhamer, Liu, Olshausen and Darrell, "Tent: Fully Test-Time Adaptation by Entropy Minimization",
ICLR 2021.

It learns from the test audio as it predicts it, so its result is its predictions and not its weights.
"""

from typing import Annotated

import torch
from torch import Tensor, nn

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.engine.training import Weights
from asc.methods.adaptation.base import Domains
from asc.methods.adaptation.per_domain import PerDomain, PerDomainMethod, entropy
from asc.models.network import Network
from asc.schema import OmittedAt, Positive, UsualRange
from asc.settings import StatisticsBatch


class TENTSettings(PerDomainMethod):
    reads_test_audio = True

    tent_lr: Annotated[Positive, OmittedAt(1e-3), UsualRange(1e-4, 1e-2)] = 1e-3
    """The learning rate."""
    tent_batch: Annotated[StatisticsBatch, OmittedAt(64)] = 64
    """The test clips of one step."""

    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> "TENT":
        return TENT(model, domains, self, backend, seed)


class TENT(PerDomain):
    def __init__(self, model: Network, domains: Domains, settings: TENTSettings, backend: Backend, seed: int) -> None:
        super().__init__(model, domains, settings.tent_batch, backend, seed)
        affine = [parameter.requires_grad_() for norm in self.norms for parameter in norm.parameters()]
        self.optimiser = Optimiser("adam", affine, settings.tent_lr, backend)
        self.predicted = self.clips.features.new_zeros(len(self.clips), model.classes)
        holder = nn.Module()
        holder.register_buffer("predicted", self.predicted)
        self.modules, self.optimisers = [model, holder], [self.optimiser]

    def loss_and_probabilities(self) -> tuple[Tensor, Tensor]:
        logits = self.model(self.clips.batch(self.current(self.order)))
        return entropy(logits), logits.detach().softmax(1)

    def step(self) -> Tensor:
        index = self.current(self.order)
        loss, probabilities = self.backend.evaluate(self.loss_and_probabilities)
        # A product, since a deterministic scatter may read values back on a GPU.
        places = (torch.arange(len(self.predicted), device=index.device)[:, None] == index) & self.current(self.fresh)
        self.predicted.addmm_(places.to(self.predicted.dtype), probabilities.to(self.predicted.dtype))
        loss.backward()
        self.optimiser.step()
        return loss

    def review_epoch(self) -> dict[str, float]:
        self.model.load_state_dict(self.start)
        self.optimiser.reset()
        return {}

    def predictions(self) -> Weights:
        return {"test": self.predicted} if self.finished else {}
