"""AdaBN: Li, Wang, Shi, Liu and Hou, "Revisiting Batch Normalization for Practical Domain Adaptation",
arXiv:1603.04779.

The weights stay. Each target domain gets the mean of its batches' statistics, and the source keeps its own.
"""

import torch
from torch import Tensor, nn

from asc.engine.backend import Backend
from asc.engine.training import Weights
from asc.methods.adaptation.base import Domains
from asc.methods.adaptation.per_domain import PerDomain, PerDomainMethod, entropy
from asc.models.network import Network
from asc.models.weights import DOMAIN_MARK
from asc.settings import StatisticsBatch


class AdaBNSettings(PerDomainMethod):
    batch: StatisticsBatch = 16
    """The clips of which one set of statistics is taken."""

    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> "AdaBN":
        return AdaBN(model, domains, self, backend, seed)


class AdaBN(PerDomain):
    def __init__(self, model: Network, domains: Domains, settings: AdaBNSettings, backend: Backend, seed: int) -> None:
        super().__init__(model, domains, settings.batch, backend, seed)
        for norm in self.norms:
            # Torch's own cumulative average reads its count back, which a captured step cannot do.
            norm.momentum = 1.0
        state = model.state_dict(keep_vars=True)
        self.latest = {name: state[name] for name in state if name.endswith(("running_mean", "running_var"))}
        self.sums = nn.ParameterList(map(torch.zeros_like, self.latest.values())).requires_grad_(False)
        self.modules.append(self.sums)
        self.found: Weights = {}

    @torch.no_grad()
    def step(self) -> Tensor:
        logits = self.model(self.clips.batch(self.current(self.order)))
        torch._foreach_add_(list(self.sums), list(self.latest.values()))
        return entropy(logits)

    def review_epoch(self) -> dict[str, float]:
        batches = -(-self.sizes[self.epoch - 1] // self.order.shape[1])
        for name, total in zip(self.latest, self.sums, strict=True):
            self.found[f"{name}{DOMAIN_MARK}{self.names[self.epoch - 1]}"] = total / batches
            total.zero_()
        return {}

    def extra_state(self) -> Weights:
        return self.found

    def load_extra_state(self, state: Weights) -> None:
        self.found = state

    def weights(self) -> Weights | None:
        return None if self.diverged else self.start | self.found
