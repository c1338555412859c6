"""One stripe of bands in each clip is silenced, as in the baselines of DCASE's Task 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.features.logmel import NATS_PER_UNIT
from asc.schema import Count


@dataclass(frozen=True)
class FrequencyMask(Augmentation):
    stream = "FrequencyMask"

    widest: int
    bands: int
    silence: float

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        widths = random.integers(min(self.widest, self.bands) + 1, size=order.shape)
        starts = random.integers(self.bands - widths + 1)
        return starts, starts + widths

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Any]:
        return *drawn, self.silence

    @staticmethod
    def apply(batch: Batch, start: Tensor, end: Tensor, silence: float) -> Batch:
        band = torch.arange(batch.x.shape[2], device=start.device)
        silenced = (start[:, None] <= band) & (band < end[:, None])
        return Batch(batch.x.masked_fill(silenced[:, None, :, None], silence), *batch[1:])


class FrequencyMaskSettings(AugmentationSettings):
    frequency_mask: bool = False
    """One stripe of bands in each clip is set to the logarithm's floor."""
    frequency_mask_bands: Count = 48
    """The most bands of that stripe."""

    def build(self, training: PretrainingClips) -> Augmentation:
        features = training.features
        silence = math.log(features.floor) / NATS_PER_UNIT[features.log]
        return FrequencyMask(self.frequency_mask_bands, features.bands, silence)
