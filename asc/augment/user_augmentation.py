"""A user's `nn.Module` as an augmentation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.engine.training import Training
from asc.plugins import Wrapper
from asc.usercode import asked_for, construct


@dataclass(frozen=True)
class ModuleAugmentation(Augmentation):
    """Calls `forward(x)` for new features, or `forward(x, y)` for new features and labels."""

    make: Callable[[], nn.Module]
    module: nn.Module | None = None
    takes_labels: bool = False

    def for_training(self, training: Training) -> Augmentation:
        module = training.backend.build(self.make, training.seed, "augmentation")
        training.modules.append(module)
        return replace(self, module=module, takes_labels=bool(asked_for(module.forward, ["y"])))

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        # The module draws for itself, from the seed's own default generator.
        return ()

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Any]:
        return self.module, self.takes_labels

    @staticmethod
    def apply(batch: Batch, module: nn.Module, takes_labels: bool) -> Batch:
        x, y = module(batch.x, y=batch.y) if takes_labels else (module(batch.x), batch.y)
        if x.shape != batch.x.shape:
            raise ValueError(f"The augmentation turned clips of shape {tuple(batch.x.shape)} into {tuple(x.shape)}.")
        return Batch(x, y, *batch[2:])


class UserAugmentationSettings(Wrapper, AugmentationSettings):
    def build(self, training: PretrainingClips) -> Augmentation:
        sizes = {"bands": training.features.bands, "frames": training.features.frames, "classes": training.classes}
        return ModuleAugmentation(partial(construct, self.wrapped, self.options, {}, sizes))
