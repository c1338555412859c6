"""A circular shift in time. It is also the weak augmentation of FixMatch and Mean Teacher."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.schema import Positive


@dataclass(frozen=True)
class TimeShift(Augmentation):
    stream = "TimeShift"
    frames: int
    """A shift is by fewer frames than this."""
    both_ways: bool = False

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        return [random.integers(1 - self.frames if self.both_ways else 0, self.frames, size=order.shape)]

    @staticmethod
    def apply(batch: Batch, shift: Tensor) -> Batch:
        x = batch.x
        origin = (torch.arange(x.shape[3], device=x.device) - shift[:, None]) % x.shape[3]
        return Batch(x.gather(3, origin[:, None, None].expand_as(x)), *batch[1:])


class ShiftSettings(AugmentationSettings):
    shift: bool = False
    """Each clip is shifted round in time, by whole frames."""
    shift_seconds: Positive = 0.1
    """The longest shift in either direction. It is at least one frame."""

    def build(self, training: PretrainingClips) -> Augmentation:
        features = training.features
        longest = max(1, int(min(self.shift_seconds, features.seconds) * features.sample_rate / features.hop))
        return TimeShift(longest + 1, both_ways=True)
