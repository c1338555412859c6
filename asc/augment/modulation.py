"""Spectrum modulation (Sugahara et al., DCASE 2022): source clips take on another device's spectral colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asc.augment.chain import Augmentation, Batch, Draws, Order
from asc.features.clips import Clips
from asc.features.logmel import NATS_PER_UNIT
from asc.settings import Logarithm

CHUNK = 256


def colours(clips: Clips, pairs: Tensor, log: Logarithm) -> Tensor:
    """Pairs × bands: the other clip's log mean spectrum, less that of the source clip that is parallel to it."""
    nats = NATS_PER_UNIT[log]
    ours, theirs = (
        torch.cat([(nats * x[:, 0]).logsumexp(2) for x in clips.subset(side).in_order(CHUNK)]) for side in pairs.T
    )
    return (theirs - ours) / nats


@dataclass(frozen=True)
class SpectrumModulation(Augmentation):
    probability: float
    colours: Tensor
    on_source: NDArray[np.bool_]
    """By clip."""

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        chosen = (random.random((len(order), 1)) < self.probability) & self.on_source[order]
        return chosen, random.integers(len(self.colours), size=order.shape)

    @property
    def tables(self) -> Sequence[Tensor]:
        return [self.colours]

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Tensor]:
        return drawn[0], self.colours.index_select(0, drawn[1])

    @staticmethod
    def apply(batch: Batch, chosen: Tensor, colour: Tensor) -> Batch:
        return Batch(batch.x + (chosen[:, None] * colour)[:, None, :, None], *batch[1:])
