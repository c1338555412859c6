"""What AdaBN and TENT share: one shuffled pass over each domain, as an epoch, normalised by each batch's statistics."""

import functools
import itertools
import operator
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.training import Training, Weights, snapshot
from asc.methods.adaptation.base import AdaptationMethod, Domains
from asc.models.network import Network, batch_norms


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


class PerDomainMethod(AdaptationMethod):
    """The plug-in of a method that changes nothing but batch norm."""

    per_domain = True
    precision = "fp32"

    def network_problem(self, model: Network) -> str | None:
        norms = batch_norms(model)
        if norms and all(norm.affine and norm.track_running_stats for norm in norms):
            return None
        return "batch-norm layers with scales and running statistics"


class PerDomain(Training):
    def __init__(self, model: Network, domains: Domains, batch: int, backend: Backend, seed: int) -> None:
        self.names, self.sizes = list(domains.separate), [len(clips) for clips in domains.separate.values()]
        super().__init__(backend, seed, -(-max(self.sizes) // batch), len(self.sizes))
        self.model, self.start = model.eval().requires_grad_(False), snapshot(model)
        self.norms = batch_norms(model)
        for norm in self.norms:
            norm.train()
        self.clips = functools.reduce(operator.add, domains.separate.values())
        self.takes_batches_of(self.clips)
        self.order, self.order_stream = self.buffer(batch), self.stream("domain batches")
        self.fresh = self.buffer(batch, dtype=torch.bool)
        """It is false for the repeated clips that fill a domain's last batch."""
        self.steps, self.modules, self.optimisers = {"entropy": self.step}, [model], []

    @abstractmethod
    def step(self) -> Tensor: ...

    def draw_epoch(self) -> Sequence[str]:
        # Lists run class by class, and a batch of one class would have that class normalised away.
        size, first = self.sizes[self.epoch], [0, *itertools.accumulate(self.sizes)][self.epoch]
        shuffle = torch.randperm(size, generator=self.order_stream, device=self.order.device)
        places = torch.arange(self.order.numel(), device=self.order.device).view_as(self.order)
        self.order.copy_(first + shuffle[places % size])
        self.fresh.copy_(places < size)
        return ["entropy"] * -(-size // self.order.shape[1])

    def weights(self) -> Weights | None:
        return None if self.diverged else self.start
