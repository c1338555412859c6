"""Trains the whole network on one loss of a source and a target batch: DANN, CORAL, MMD and users' methods."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.methods.adaptation.base import Adaptation, Domains
from asc.models.network import Network
from asc.settings import AdaptSettings


class Alignment(nn.Module):
    """Source cross-entropy, plus `adapt.weight` times a measure of how the domains' embeddings differ."""

    def __init__(self, embedding_size: int, classes: int, settings: AdaptSettings) -> None:
        super().__init__()
        self.weight = nn.Buffer(torch.tensor(settings.weight), persistent=False)

    @abstractmethod
    def gap(self, z_source: Tensor, z_target: Tensor, progress: Tensor) -> Tensor: ...

    def forward(
        self,
        z_source: Tensor,
        z_target: Tensor,
        logits_source: Tensor,
        logits_target: Tensor,
        y_source: Tensor,
        progress: Tensor,
    ) -> Tensor:
        # A gap is a small difference of large sums, which bf16 would drown.
        with torch.autocast(z_source.device.type, enabled=False):
            return functional.cross_entropy(logits_source, y_source) + self.weight * self.gap(
                z_source, z_target, progress
            )


def joint_loss(
    method: nn.Module,
    model: Network,
    x_source: Tensor,
    y: Tensor,
    x_target: Tensor,
    dropout_mask: Tensor,
    progress: Tensor,
) -> Tensor:
    z, logits = (output.to(x_source.dtype) for output in model.outputs(torch.cat([x_source, x_target]), dropout_mask))
    (z_source, z_target), (logits_source, logits_target) = z.chunk(2), logits.chunk(2)
    loss: Tensor = method(
        z_source=z_source,
        z_target=z_target,
        logits_source=logits_source,
        logits_target=logits_target,
        y_source=y,
        progress=progress,
    )
    return loss


def make_method(kind: Callable[..., nn.Module], model: Network, settings: AdaptSettings) -> nn.Module:
    """Ours take the settings, and a user's takes its options."""
    ours = isinstance(kind, type) and issubclass(kind, Alignment)
    arguments = {"settings": settings} if ours else settings.options
    return kind(embedding_size=model.embedding_size, classes=model.classes, **arguments)


class JointAdaptation(Adaptation):
    def __init__(
        self,
        kind: Callable[..., nn.Module],
        model: Network,
        domains: Domains,
        settings: AdaptSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, domains, settings, backend, seed)
        self.method = backend.build(lambda: make_method(kind, model, settings), seed, "method")
        self.draws_randomly |= not isinstance(self.method, Alignment)
        parameters = [*model.parameters(), *self.method.parameters()]
        self.optimiser = Optimiser(settings.optimizer, parameters, settings.lr, backend)
        self.steps, self.modules, self.optimisers = {"train_loss": self.step}, [model, self.method], [self.optimiser]
        self.dropout_stream = self.stream("adapt dropout")
        self.dropout_mask = self.buffer(2 * settings.batch, *model.mask_shape, dtype=torch.bool)
        self.progress = self.buffer(dtype=torch.float32)

    def loss(self) -> Tensor:
        index, x_source, x_target = self.batches()
        y, dropout_mask = self.source.labels.index_select(0, index), self.current(self.dropout_mask)
        return joint_loss(self.method, self.model, x_source, y, x_target, dropout_mask, self.current(self.progress))

    def step(self) -> Tensor:
        return self.descend(self.optimiser, self.loss)

    def draw_epoch(self) -> Sequence[str]:
        self.shuffle()
        self.dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        self.progress.copy_(self.epochs_done() / self.epochs)
        return ["train_loss"] * self.iterations_per_epoch
