"""Spectrum modulation (Sugahara et al., DCASE 2022): source clips take on another device's spectral colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.features.clips import Clips
from asc.features.logmel import NATS_PER_UNIT
from asc.schema import Probability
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
    stream = "SpectrumModulation"
    probability: float
    colours: Tensor
    on_source: NDArray[np.bool_]
    """Whether each training clip is the source device's."""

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


class ModulationSettings(AugmentationSettings):
    disguises_device = True
    tells_devices_apart = needs_parallel_clips = True
    modulation: bool = False
    """Spectrum modulation adds to a source clip the spectral difference of a random parallel pair."""
    modulation_probability: Probability = 12 / 13
    """The share of the batches that it acts on."""

    def build(self, training: PretrainingClips) -> Augmentation:
        pairs = torch.tensor(training.pairs, device=training.clips.rows.device)
        on_source = ~np.isin(np.arange(len(training.clips)), training.other_devices)
        differences = colours(training.clips, pairs, training.features.log)
        return SpectrumModulation(self.modulation_probability, differences, on_source)
