"""Draws the random numbers of a training's augmentations, and applies the augmentations in turn."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asc.augment.base import Augmentation, Batch, Order
from asc.digest import stream_seed
from asc.engine.training import Training

Planned = Sequence[tuple[Callable[..., Batch], Sequence[Any]]]
"""One iteration's augmentations, each with its arguments."""


class Chain:
    """One seed's draws. Each augmentation has its own stream, so switching one leaves the others as they were."""

    def __init__(self, training: Training, name: str, augmentations: Sequence[Augmentation], batch: int) -> None:
        self.training, self.name = training, name
        self.augmentations = [augmentation.for_training(training) for augmentation in augmentations]
        blank = np.zeros((training.iterations_per_epoch, batch), np.int64)
        self.buffers = [[tensor.to(training.backend.device) for tensor in drawn] for drawn in self._draw(blank)]
        for augmentation, buffers in zip(self.augmentations, self.buffers, strict=True):
            training.backend.allow_any_length(*buffers, *augmentation.tables)

    def draw_epoch(self, order: Tensor) -> None:
        if self.augmentations:
            for buffers, drawn in zip(self.buffers, self._draw(order.cpu().numpy()), strict=True):
                for buffer, tensor in zip(buffers, drawn, strict=True):
                    buffer.copy_(tensor)

    def current(self) -> Planned:
        return [
            (type(augmentation).apply, augmentation.arguments([self.training.current(buffer) for buffer in buffers]))
            for augmentation, buffers in zip(self.augmentations, self.buffers, strict=True)
        ]

    def _draw(self, order: Order) -> list[list[Tensor]]:
        drawn = []
        for augmentation in self.augmentations:
            stream = f"{self.name} {augmentation.stream} {self.training.epoch}"
            random = np.random.default_rng(stream_seed(self.training.seed, stream))
            drawn.append([torch.from_numpy(array) for array in augmentation.draw(random, order)])
        return drawn


def augmented(batch: Batch, planned: Planned) -> Batch:
    for apply, arguments in planned:
        batch = apply(batch, *arguments)
    return batch
