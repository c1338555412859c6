"""Supervised training on the source device, stopped by source validation accuracy."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asc.engine.backend import Backend
from asc.engine.training import Training, Weights, descend, shuffle_into, snapshot
from asc.features.clips import LabelledClips
from asc.methods.inference import validate
from asc.models.network import Network
from asc.settings import PretrainSettings


def source_loss(model: Network, x: Tensor, y: Tensor, keep: Tensor) -> Tensor:
    return functional.cross_entropy(model(x, keep), y)


class Pretraining(Training):
    def __init__(
        self,
        model: Network,
        source: LabelledClips,
        validation: LabelledClips,
        settings: PretrainSettings,
        backend: Backend,
        seed: int,
    ) -> None:
        super().__init__(backend, seed, len(source) // settings.batch, settings.epochs)
        self.model, self.source, self.validation, self.settings = model, source, validation, settings
        self.draws_randomly = model.draws_randomly
        self.optimiser = backend.optimiser(settings.optimizer, model.parameters(), settings.lr)
        self.loss = backend.prepare(source_loss)
        self.steps, self.modules, self.optimisers = {"train_loss": self.step}, [model], [self.optimiser]

        self.batch_stream = self.stream("pretrain batches")
        self.dropout_stream = self.stream("pretrain dropout")
        self.order = self.buffer(settings.batch)
        self.keep = self.buffer(settings.batch, *model.mask_shape, dtype=torch.bool)

        self.best: Weights | None = None
        self.best_accuracy, self.best_epoch = -1.0, 0

    def step(self) -> Tensor:
        index = self.current(self.order)
        x, y = self.source.clips.batch(index), self.source.labels.index_select(0, index)
        return descend(self.optimiser, self.loss(self.model, x, y, self.current(self.keep)))

    def draw_epoch(self) -> Sequence[str]:
        shuffle_into(self.order, len(self.source), self.batch_stream)
        self.keep.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        return ["train_loss"] * self.iterations_per_epoch

    def review_epoch(self) -> dict[str, float]:
        metrics = validate(self.model, self.validation)
        if not all(map(math.isfinite, metrics.values())):
            self.diverged = True
            return {}
        if metrics and metrics["validation_accuracy"] > self.best_accuracy:
            self.best_accuracy, self.best_epoch = metrics["validation_accuracy"], self.epoch
            self.best = snapshot(self.model)
        return metrics

    @property
    def finished(self) -> bool:
        patience = self.settings.patience
        return super().finished or (patience is not None and self.epoch - self.best_epoch >= patience)

    def extra_state(self) -> Weights:
        return {"best": torch.tensor([self.best_accuracy, self.best_epoch], dtype=torch.float64), **(self.best or {})}

    def load_extra_state(self, state: Weights) -> None:
        self.best_accuracy, best_epoch = state.pop("best").tolist()
        self.best_epoch, self.best = int(best_epoch), state or None

    def weights(self) -> Weights | None:
        if self.settings.keep == "best":
            return self.best
        return None if self.diverged else snapshot(self.model)
