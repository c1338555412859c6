"""Device impulse responses (Morocutti, Schmid, Koutini and Widmer, EUSIPCO 2023): source clips through a microphone.

Convolution comes before the mel bank, so the feature cache holds convolved copies, and a step only picks among them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.features.clips import Clips
from asc.schema import NamesFile, Probability, UsualRange


@dataclass(frozen=True)
class ImpulseResponses(Augmentation):
    stream = "ImpulseResponses"
    probability: float
    copies: Clips
    """Equally many of each clip, in the order of the clips. A clip that is not the source's stands for its own."""
    per_clip: int

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        chosen = random.random(order.shape) < self.probability
        return chosen, order * self.per_clip + random.integers(self.per_clip, size=order.shape)

    @property
    def tables(self) -> Sequence[Tensor]:
        return self.copies.tensors

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Tensor]:
        return drawn[0], self.copies.batch(drawn[1])

    @staticmethod
    def apply(batch: Batch, chosen: Tensor, copy: Tensor) -> Batch:
        return Batch(torch.where(chosen[:, None, None, None], copy, batch.x), *batch[1:])


class ImpulseResponseSettings(AugmentationSettings):
    disguises_device = True
    tells_devices_apart = True
    impulse_responses: Annotated[str | None, NamesFile("impulse responses")] = None
    """A folder of microphones' impulse responses, with which source clips are convolved."""
    impulse_probability: Annotated[Probability, UsualRange(0.1, 1, log=False)] = 0.4
    """The share of the clips that are convolved."""
    impulse_copies: Annotated[int, Field(ge=1, le=128)] = 8
    """The feature cache holds each clip through this many different responses."""

    def convolved_copies(self) -> tuple[str, int]:
        return str(self.impulse_responses), self.impulse_copies

    def build(self, training: PretrainingClips) -> Augmentation:
        return ImpulseResponses(self.impulse_probability, training.copies, len(training.copies) // len(training.clips))
