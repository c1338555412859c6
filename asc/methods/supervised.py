"""Supervised training, with any augmentations and learning-rate schedule, stopped by validation accuracy."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asc.augment.base import Augmentation, Batch
from asc.augment.chain import Chain, Planned, augmented
from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.engine.training import Loss, Training, Weights, shuffle_into, snapshot
from asc.evaluation.inference import validate
from asc.features.clips import LabelledClips
from asc.models.network import Network
from asc.settings import SupervisedSettings


def source_loss(model: Network, x: Tensor, y: Tensor, dropout_mask: Tensor, planned: Planned) -> Tensor:
    if not planned:
        return functional.cross_entropy(model(x, dropout_mask), y)
    one_hot = (y[:, None] == torch.arange(model.classes, device=y.device)).to(x.dtype)
    x, blended, visible = augmented(Batch(x, one_hot), planned)
    assert blended is not None
    return functional.cross_entropy(model(x, dropout_mask, visible), blended)


class Pretraining(Training):
    """Minimises the cross-entropy on labelled clips."""

    name = "pretrain"
    """The names of its random streams start with this."""
    criterion = "validation_accuracy"
    ties_go_to_later = False

    def __init__(
        self,
        model: Network,
        source: LabelledClips,
        validation: LabelledClips,
        settings: SupervisedSettings,
        backend: Backend,
        seed: int,
        augmentations: Sequence[Augmentation] = (),
    ) -> None:
        super().__init__(backend, seed, len(source) // settings.batch, settings.epochs)
        self.model, self.source, self.validation, self.settings = model, source, validation, settings
        self.kept = model
        """The network that is validated, and whose weights are the result."""
        self.rate, self.rates = torch.tensor(settings.lr, device=backend.device), self.buffer(dtype=torch.float32)
        self.optimiser = self.make_optimiser(model.parameters())
        self.steps, self.modules, self.optimisers = {"train_loss": self.step}, [model], [self.optimiser]

        self.batch_stream = self.stream(f"{self.name} batches")
        self.dropout_stream = self.stream(f"{self.name} dropout")
        self.order = self.buffer(settings.batch)
        self.dropout_mask = self.buffer(settings.batch, *model.mask_shape, dtype=torch.bool)
        self.takes_batches_of(source)
        self.chain = Chain(self, self.name, augmentations, settings.batch)

        self.best: Weights | None = None
        self.best_accuracy, self.best_epoch = -1.0, 0

    def make_optimiser(self, parameters: Iterable[Tensor]) -> Optimiser:
        rate = self.rate if self.settings.scheduled else self.settings.lr
        return Optimiser(self.settings.optimizer, parameters, rate, self.backend)

    def step(self) -> Tensor:
        if self.settings.scheduled:
            self.rate.copy_(self.current(self.rates))
        return self.update()

    def update(self) -> Tensor:
        """Updates the weights once, at the rate of this iteration, and returns the loss."""
        return self.descend(self.optimiser, self.loss)

    def labelled_batch(self) -> tuple[Tensor, Tensor]:
        return self.source.batch(self.current(self.order))

    def loss(self) -> Loss:
        return source_loss(self.model, *self.labelled_batch(), self.current(self.dropout_mask), self.chain.current())

    def draw_epoch(self) -> Sequence[str]:
        shuffle_into(self.order, len(self.source), self.batch_stream)
        self.dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        self.chain.draw_epoch(self.order)
        if self.settings.scheduled:
            steps = self.iterations_per_epoch
            self.rates.copy_(torch.tensor([self.settings.rate(self.epoch + step / steps) for step in range(steps)]))
        return ["train_loss"] * self.iterations_per_epoch

    def review_epoch(self) -> dict[str, float]:
        metrics = validate(self.kept, self.validation, macro="macro" in self.criterion)
        if not all(map(math.isfinite, metrics.values())):
            self.diverged = True
            return {}
        accuracy = metrics.get(self.criterion, -math.inf)
        if accuracy > self.best_accuracy or (self.ties_go_to_later and accuracy == self.best_accuracy):
            self.best_accuracy, self.best_epoch, self.best = accuracy, self.epoch, snapshot(self.kept)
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
        return self.best if self.settings.keep == "best" else self.latest_weights()

    def latest_weights(self) -> Weights | None:
        return None if self.diverged else snapshot(self.kept)


class Finetuning(Pretraining):
    """Keeps the epoch with the best macro accuracy, as Chen, Tan and Li (ICME 2024) do."""

    name = "finetune"
    criterion = "validation_macro_accuracy"
    ties_go_to_later = True
