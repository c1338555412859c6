"""Trains the whole network on one loss of a source and a target batch. Users' methods take this form."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from asc.engine.backend import Backend
from asc.engine.training import descend
from asc.features.clips import Clips, LabelledClips
from asc.methods.adaptation import Adaptation
from asc.models.network import Network
from asc.settings import AdaptSettings


def joint_loss(
    method: nn.Module, model: Network, x_source: Tensor, y: Tensor, x_target: Tensor, keep: Tensor, progress: Tensor
) -> Tensor:
    z = model.extractor(torch.cat([x_source, x_target]))
    (z_source, z_target), (logits_source, logits_target) = z.float().chunk(2), model.classify(z, keep).float().chunk(2)
    loss: Tensor = method(
        z_source=z_source,
        z_target=z_target,
        logits_source=logits_source,
        logits_target=logits_target,
        y_source=y,
        progress=progress,
    )
    return loss


class JointAdaptation(Adaptation):
    def __init__(
        self,
        model: Network,
        source: LabelledClips,
        target: Clips,
        validation: LabelledClips,
        make_method: Callable[..., nn.Module],
        settings: AdaptSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(model, source, target, validation, settings, backend, seed)
        self.draws_randomly = True
        self.method = backend.build(
            lambda: make_method(embedding_size=model.embedding_size, classes=model.classes, **settings.options),
            seed,
            "method",
        )
        self.optimiser = backend.optimiser("adam", [*model.parameters(), *self.method.parameters()], settings.lr)
        self.loss = backend.prepare(joint_loss)
        self.steps, self.modules, self.optimisers = {"train_loss": self.step}, [model, self.method], [self.optimiser]
        self.dropout_stream = self.stream("adapt dropout")
        self.keep = self.buffer(2 * settings.batch, *model.mask_shape, dtype=torch.bool)
        self.progress = self.buffer(dtype=torch.float32)

    def step(self) -> Tensor:
        index, x_source, x_target = self.batches()
        y, keep, progress = (
            self.source.labels.index_select(0, index),
            self.current(self.keep),
            self.current(self.progress),
        )
        return descend(self.optimiser, self.loss(self.method, self.model, x_source, y, x_target, keep, progress))

    def draw_epoch(self) -> Sequence[str]:
        self.shuffle()
        self.keep.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        self.progress.copy_(
            (self.epoch + torch.arange(self.iterations_per_epoch) / self.iterations_per_epoch) / self.epochs
        )
        return ["train_loss"] * self.iterations_per_epoch
