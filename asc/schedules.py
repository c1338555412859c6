"""The settings of a training on labelled clips: its optimiser, its learning rate and when it stops."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field

from asc.schema import Count, OmittedAt, Positive, Probability, Settings
from asc.settings import (
    USUAL_MOMENTUM,
    Checkpoint,
    Epochs,
    Momentum,
    Optimizer,
    StatisticsBatch,
    WarmupSteps,
    WeightDecay,
)


class SupervisedSettings(Settings):
    """The schedule of a training on labelled clips."""

    optimizer: Optimizer = "adam"
    """The optimiser."""
    lr: Positive = 5e-5
    """The learning rate."""
    weight_decay: WeightDecay = 0.0
    """The weight decay, as torch's optimiser of that name applies it."""
    momentum: Momentum = USUAL_MOMENTUM
    """The momentum of `sgd`."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1), OmittedAt(0)] = 0.0
    """The share of each label that is spread over all classes."""
    warmup_steps: Annotated[WarmupSteps, OmittedAt(0)] = 0
    """The steps over which the rate first rises from zero."""
    batch: StatisticsBatch = 16
    """The labelled clips of one step."""
    epochs: Epochs = 500
    """The most passes over the labelled clips."""
    patience: Count | None = 21
    """Training stops after this many epochs without a better validation score. With `none` it never stops early."""
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are kept."""
    checkpoint: Annotated[Checkpoint, OmittedAt(None)] = None
    """A safetensors file with the weights to start from. Its head is ignored."""

    @property
    def needs_validation(self) -> bool:
        return self.patience is not None or self.keep == "best"

    @property
    def scheduled(self) -> bool:
        return self.warmup_steps > 0

    def in_effect(self, checkpoint_key: str | None) -> Self:
        """Returns the settings as a stage has them: whatever has no effect is reset, so equal work has equal keys."""
        momentum = self.momentum if self.optimizer == "sgd" else USUAL_MOMENTUM
        return self.model_copy(update={"momentum": momentum, "checkpoint": checkpoint_key})

    def shortened(self, epochs: int, batch: int | None) -> Self:
        """Returns the schedule of a trial that does not stop early."""
        changes = {"epochs": epochs, "batch": batch or self.batch, "patience": None}
        return self.model_copy(update=changes | {"warmup_steps": min(1, self.warmup_steps)})

    def rates(self, epoch: int, steps: int) -> list[float]:
        """Returns the learning rate of each step of an epoch that has this many."""
        return [self.rate(epoch + step / steps, self.warmup_steps / steps) for step in range(steps)]

    def rate(self, epoch: float, warmup_epochs: float = 0) -> float:
        """Returns the learning rate after this many epochs. `warmup_epochs` is what `warmup_steps` comes to."""
        return self.lr * min(1, epoch / warmup_epochs) if warmup_epochs else self.lr


class PretrainSettings(SupervisedSettings):
    """The schedule of pretraining."""

    schedule: Annotated[Literal["constant", "cosine"], OmittedAt("constant")] = "constant"
    """How the learning rate goes on after the warm-up."""
    warmup: Annotated[float, Field(ge=0, lt=1), OmittedAt(0)] = 0.0
    """The share of the epochs over which the rate first rises from zero, if `warmup_steps` is 0."""

    @property
    def scheduled(self) -> bool:
        return self.schedule != "constant" or self.warmup > 0 or super().scheduled

    def in_effect(self, checkpoint_key: str | None) -> Self:
        return super().in_effect(checkpoint_key).model_copy(update={"warmup": 0.0} if self.warmup_steps else {})

    def rate(self, epoch: float, warmup_epochs: float = 0) -> float:
        progress, warmup = epoch / self.epochs, warmup_epochs / self.epochs or self.warmup
        if progress < warmup:
            return self.lr * progress / warmup
        since = (progress - warmup) / (1 - warmup)
        return self.lr * (1 + math.cos(math.pi * since)) / 2 if self.schedule == "cosine" else self.lr


class FinetuneSettings(SupervisedSettings):
    """The schedule of fine-tuning."""

    lr: Positive = 1e-3
    batch: StatisticsBatch = 4
    epochs: Epochs = 20
    patience: Count | None = 10
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The learning rate is multiplied by this after every `decay_epochs` epochs."""
    decay_epochs: Count = 2
    """The epochs between two decays."""
    checkpoint: Checkpoint = None
    """A safetensors file with the weights to start from, in place of pretraining. Its head is ignored."""
    from_scratch: bool = False
    """Whether pretraining is left out, so that fine-tuning starts from the network as it is made."""

    @property
    def scheduled(self) -> bool:
        return True

    def rate(self, epoch: float, warmup_epochs: float = 0) -> float:
        return super().rate(epoch, warmup_epochs) * self.decay ** int(epoch // self.decay_epochs)


class DeviceFinetuneSettings(Settings):
    """The fine-tuning of a copy of the network on each device's clips. What is not set here is as in `pretrain`."""

    per_device: bool = False
    """Whether each device with training clips gets a fine-tuned copy of the network."""
    lr: Positive = 5e-4
    """The learning rate."""
    epochs: Epochs = 50
    """The passes over each device's clips."""
    warmup_steps: WarmupSteps = 200
    """The steps of each device over which the rate first rises from zero."""

    def over(self, pretrain: PretrainSettings) -> PretrainSettings:
        own = self.model_dump(exclude={"per_device"})
        return pretrain.model_copy(update=own | {"warmup": 0.0, "patience": None, "keep": "last", "checkpoint": None})


class Distillation(Settings):
    """How a student learns from a teacher, besides the labels."""

    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    """The teacher's seeds from 0 on, whose logits are averaged. They are trained if the study has fewer."""
    temperature: Positive = 2.0
    """Both the teacher's and the student's logits are divided by this."""
    label_weight: Probability = 0.02
    """The weight of the labels' cross-entropy. The teacher gets the rest."""
