"""What adaptation methods share: a source and a target batch at each iteration, and the last weights as the result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from asc.engine.backend import Backend
from asc.engine.training import Training, Weights, shuffle_into, snapshot
from asc.evaluation.inference import infer, validate
from asc.features.clips import Clips, LabelledClips
from asc.models.network import Network
from asc.settings import AdaptSettings

# Validation only draws a curve here, so it need not cost every epoch.
VALIDATION_POINTS = 30


@dataclass(frozen=True)
class Domains:
    """All that an adaptation may read. Only source clips have labels."""

    source: LabelledClips
    target: Clips
    validation: LabelledClips
    separate: Mapping[str, Clips] = field(default_factory=dict)
    """For a method that fits each domain apart."""
    watched: Mapping[str, Sequence[Clips]] = field(default_factory=dict)
    """Sets of clips, by device, whose predictions are kept after every epoch."""


class Adaptation(Training):
    def __init__(self, model: Network, domains: Domains, settings: AdaptSettings, backend: Backend, seed: int) -> None:
        super().__init__(backend, seed, len(domains.source) // settings.batch, settings.epochs)
        self.model, self.domains, self.settings = model, domains, settings
        self.source, self.target = domains.source, domains.target
        self.draws_randomly = model.draws_randomly
        self.source_stream = self.stream("adapt source batches")
        self.target_stream = self.stream("adapt target batches")
        self.source_order, self.target_order = self.buffer(settings.batch), self.buffer(settings.batch)
        self.takes_batches_of(self.source, self.target)

    def shuffle(self) -> None:
        shuffle_into(self.source_order, len(self.source), self.source_stream)
        shuffle_into(self.target_order, len(self.target), self.target_stream)

    def batches(self) -> tuple[Tensor, Tensor, Tensor]:
        """The source clips' numbers, the source batch and the target batch."""
        index = self.current(self.source_order)
        return index, self.source.clips.batch(index), self.target.batch(self.current(self.target_order))

    def review_epoch(self) -> dict[str, float]:
        due = (self.epochs - self.epoch) % math.ceil(self.epochs / VALIDATION_POINTS) == 0
        return validate(self.model, self.domains.validation) if due else {}

    def weights(self) -> Weights | None:
        return None if self.diverged else snapshot(self.model)

    def predictions(self) -> Weights:
        return {
            name: torch.cat([infer(self.model, clips) for clips in by_device]).softmax(1)
            for name, by_device in self.domains.watched.items()
        }
