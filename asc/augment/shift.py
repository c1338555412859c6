"""A circular shift in time: the weak augmentation of FixMatch and Mean Teacher."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asc.augment.base import Augmentation, Batch, Draws, Order


@dataclass(frozen=True)
class TimeShift(Augmentation):
    stream = "TimeShift"
    frames: int

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        return [random.integers(self.frames, size=order.shape)]

    @staticmethod
    def apply(batch: Batch, shift: Tensor) -> Batch:
        x = batch.x
        origin = (torch.arange(x.shape[3], device=x.device) - shift[:, None]) % x.shape[3]
        return Batch(x.gather(3, origin[:, None, None].expand_as(x)), *batch[1:])
