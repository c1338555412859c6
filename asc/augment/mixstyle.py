"""Freq-MixStyle (Schmid, Masoudian, Koutini and Widmer, DCASE 2022): clips swap part of their bands' statistics."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips, partners
from asc.schema import Positive, Probability, UsualRange

EPSILON = 1e-6


@dataclass(frozen=True)
class FreqMixStyle(Augmentation):
    stream = "FreqMixStyle"
    probability: float
    alpha: float

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        shares = random.beta(self.alpha, self.alpha, order.shape).astype(np.float32)
        return random.random(len(order)) < self.probability, partners(random, order), shares

    @staticmethod
    def apply(batch: Batch, chosen: Tensor, partner: Tensor, share: Tensor) -> Batch:
        x, share = batch.x, share[:, None, None, None]
        mean, deviation = x.mean((1, 3), keepdim=True), (x.var((1, 3), keepdim=True) + EPSILON).sqrt()
        mixed_mean, mixed_deviation = (share * own + (1 - share) * own[partner] for own in (mean, deviation))
        return Batch(torch.where(chosen, (x - mean) / deviation * mixed_deviation + mixed_mean, x), *batch[1:])


class MixStyleSettings(AugmentationSettings):
    disguises_device = True

    mixstyle: bool = False
    """Freq-MixStyle blends each band's mean and deviation with those of another clip."""
    mixstyle_probability: Annotated[Probability, UsualRange(0.1, 1, log=False)] = 0.8
    """The share of the batches that it acts on."""
    mixstyle_alpha: Annotated[Positive, UsualRange(0.1, 1)] = 0.4
    """The α of the Beta distribution of the blend."""

    def build(self, training: PretrainingClips) -> Augmentation:
        return FreqMixStyle(self.mixstyle_probability, self.mixstyle_alpha)
