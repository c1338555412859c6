"""What an augmentation gives a training, and how several are applied in turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asc.digest import stream_seed
from asc.engine.training import Training

Draws = Sequence[NDArray[Any]]
Order = NDArray[np.int64]
"""Iterations × batch: the clips of an epoch."""


class Batch(NamedTuple):
    x: Tensor
    y: Tensor | None = None
    """Clips × classes, as probabilities."""
    visible: Tensor | None = None


Planned = Sequence[tuple[Callable[..., Batch], Sequence[Tensor]]]
"""One iteration's augmentations, each with its arguments."""


class Augmentation(ABC):
    apply: ClassVar[Callable[..., Batch]]
    """A static function of a batch and the arguments, so that all seeds share its compiled form."""

    @abstractmethod
    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        """Arrays with one entry per iteration."""

    @property
    def tables(self) -> Sequence[Tensor]:
        """The tensors that `arguments` looks entries up in, and whose length depends on the corpus."""
        return ()

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Tensor]:
        """From one iteration's entries."""
        return drawn


class Chain:
    """One seed's draws. Each augmentation has its own stream, so switching one leaves the others as they were."""

    def __init__(self, training: Training, name: str, augmentations: Sequence[Augmentation], batch: int) -> None:
        self.training, self.name, self.augmentations = training, name, augmentations
        blank = np.zeros((training.iterations_per_epoch, batch), np.int64)
        self.buffers = [[tensor.to(training.backend.device) for tensor in drawn] for drawn in self._draw(blank)]
        for augmentation, buffers in zip(augmentations, self.buffers, strict=True):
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
            stream = f"{self.name} {type(augmentation).__name__} {self.training.epoch}"
            random = np.random.default_rng(stream_seed(self.training.seed, stream))
            drawn.append([torch.from_numpy(array) for array in augmentation.draw(random, order)])
        return drawn


def augmented(batch: Batch, planned: Planned) -> Batch:
    for apply, arguments in planned:
        batch = apply(batch, *arguments)
    return batch


def partners(random: np.random.Generator, order: Order) -> Order:
    """A permutation of each batch."""
    return random.random(order.shape).argsort(axis=1)
