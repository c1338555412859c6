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
from asc.schedules import SupervisedSettings


def source_loss(
    model: Network, x: Tensor, y: Tensor, dropout_mask: Tensor, planned: Planned, smoothing: float = 0
) -> Tensor:
    if not planned:
        return functional.cross_entropy(model(x, dropout_mask), y, label_smoothing=smoothing)
    batch = augmented(Batch(x, one_hot(y, model.classes, x.dtype)), planned)
    assert batch.y is not None
    return functional.cross_entropy(model(batch.x, dropout_mask, batch.visible), batch.y, label_smoothing=smoothing)


def one_hot(labels: Tensor, classes: int, dtype: torch.dtype) -> Tensor:
    """Torch's own reads the labels back, which a captured step cannot do."""
    return (labels[:, None] == torch.arange(classes, device=labels.device)).to(dtype)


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
        iterations_per_epoch: int | None = None,
    ) -> None:
        super().__init__(backend, seed, iterations_per_epoch or len(source) // settings.batch, settings.epochs)
        self.smoothing = settings.label_smoothing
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
        settings = self.settings
        rate = self.rate if settings.scheduled else settings.lr
        return Optimiser(
            settings.optimizer,
            parameters,
            rate,
            self.backend,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
        )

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
        return self.loss_of(self.model)

    def loss_of(self, model: Network) -> Tensor:
        dropout_mask, planned = self.current(self.dropout_mask), self.chain.current()
        return source_loss(model, *self.labelled_batch(), dropout_mask, planned, self.smoothing)

    def draw_epoch(self) -> Sequence[str]:
        schedule = self.draw_batches()
        self.dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        self.chain.draw_epoch(self.order)
        return schedule

    def draw_batches(self) -> Sequence[str]:
        """Fills in the epoch's batches and learning rates, and returns the name of each iteration's step."""
        shuffle_into(self.order, len(self.source), self.batch_stream)
        if self.settings.scheduled:
            self.rates.copy_(torch.tensor(self.settings.rates(self.epoch, self.iterations_per_epoch)))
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
