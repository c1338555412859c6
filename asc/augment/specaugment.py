"""SpecAugment (Park et al., Interspeech 2019), without time warping: stripes of bands and of frames are hidden."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips
from asc.schema import Count


@dataclass(frozen=True)
class SpecAugment(Augmentation):
    stream = "SpecAugment"
    masks: int
    width: int | tuple[int, int]
    """The most that one mask hides: of either axis, or of the bands and of the frames."""
    sizes: tuple[int, int]
    """Bands and frames."""

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        sizes = np.array(self.sizes)[:, None]
        widths = random.integers(
            np.minimum(np.reshape(self.width, (-1, 1)), sizes) + 1, size=(*order.shape, 2, self.masks)
        )
        starts = random.integers(sizes - widths + 1)
        return starts, starts + widths

    @staticmethod
    def apply(batch: Batch, starts: Tensor, ends: Tensor) -> Batch:
        """Only says what is visible. The network hides the rest, after any standardisation and deltas."""

        def hidden(axis: int) -> Tensor:
            place = torch.arange(batch.x.shape[2 + axis], device=starts.device)
            return ((starts[:, axis, :, None] <= place) & (place < ends[:, axis, :, None])).any(1)

        return Batch(batch.x, batch.y, ~(hidden(0)[:, None, :, None] | hidden(1)[:, None, None, :]), batch.taught)


class SpecAugmentSettings(AugmentationSettings):
    specaugment: bool = False
    """SpecAugment sets stripes of bands and of frames to the clip's mean."""
    specaugment_masks: Annotated[int, Field(ge=1, le=64)] = 2
    """The stripes on each axis."""
    specaugment_width: Count = 2
    """The most bands or frames that one stripe hides."""

    def build(self, training: PretrainingClips) -> Augmentation:
        sizes = (training.features.bands, training.features.frames)
        return SpecAugment(self.specaugment_masks, self.specaugment_width, sizes)
