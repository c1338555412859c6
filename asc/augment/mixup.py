"""mixup (Zhang, Cisse, Dauphin and Lopez-Paz, ICLR 2018): blends of two clips and of their labels."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from torch import Tensor

from asc.augment.base import Augmentation, AugmentationSettings, Batch, Draws, Order, PretrainingClips, partners
from asc.schema import Positive, UsualRange


@dataclass(frozen=True)
class Mixup(Augmentation):
    stream = "Mixup"
    alpha: float

    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        shares = random.beta(self.alpha, self.alpha, order.shape).astype(np.float32)
        return partners(random, order), np.maximum(shares, 1 - shares)

    @staticmethod
    def apply(batch: Batch, partner: Tensor, share: Tensor) -> Batch:
        def blended(tensor: Tensor) -> Tensor:
            own = share.view(-1, *[1] * (tensor.ndim - 1))
            return own * tensor + (1 - own) * tensor[partner]

        x, y, visible, taught = batch
        assert y is not None
        return Batch(blended(x), blended(y), visible, None if taught is None else blended(taught))


class MixupSettings(AugmentationSettings):
    mixup: bool = False
    """mixup blends two clips and their labels."""
    mixup_alpha: Annotated[Positive, UsualRange(0.1, 1)] = 0.3
    """The α of the Beta distribution of the blend."""

    def build(self, training: PretrainingClips) -> Augmentation:
        return Mixup(self.mixup_alpha)
