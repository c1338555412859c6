"""What FixMatch and Mean Teacher share: two views of each clip, each with its own draws and dropout."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field

from asc.augment.base import Augmentation
from asc.augment.chain import Chain
from asc.augment.specaugment import SpecAugment
from asc.features.clips import Clips
from asc.methods.semi_supervised.base import TwoBatchFinetuning, TwoBatchMethod
from asc.schema import Probability, UsualRange, Weight


class ConsistencyMethod(TwoBatchMethod):
    weight: Annotated[Weight, UsualRange(0.1, 10)] = 1.0
    """The weight of the loss on the unlabelled clips."""
    masks: Annotated[int, Field(ge=1, le=64)] = 2
    """The stripes on each axis of a masked view."""
    mask_share: Probability = 0.2
    """The most that one stripe hides of the bands, or of the frames."""

    def masking(self, clips: Clips) -> SpecAugment:
        bands, frames = clips.features.shape[1:]
        widths = (math.ceil(self.mask_share * bands), math.ceil(self.mask_share * frames))
        return SpecAugment(self.masks, widths, (bands, frames))


class Consistency(TwoBatchFinetuning):
    def set_views(self, views: Sequence[Sequence[Augmentation]], clips: int) -> None:
        """Gives each view its augmentations. Each view is of this many clips in a step."""
        self.viewed = self.buffer(clips)
        self.view_dropout_mask = self.buffer(len(views), clips, *self.model.mask_shape, dtype=torch.bool)
        self.views = [Chain(self, f"view {number}", view, clips) for number, view in enumerate(views)]

    def draw_epoch(self) -> Sequence[str]:
        self.view_dropout_mask.bernoulli_(self.model.keep_rate, generator=self.dropout_stream)
        for view in self.views:
            view.draw_epoch(self.viewed)
        return super().draw_epoch()
