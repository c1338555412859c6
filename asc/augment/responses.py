"""Device impulse responses (Morocutti, Schmid, Koutini and Widmer, EUSIPCO 2023): source clips through a microphone.

Convolution comes before the mel bank, so the feature cache holds convolved copies, and a step only picks among them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asc.augment.chain import Augmentation, Batch, Draws, Order
from asc.features.clips import Clips


@dataclass(frozen=True)
class ImpulseResponses(Augmentation):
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
