"""What an augmentation gives a training, and what planning may ask of its settings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from asc.engine.training import Training
from asc.features.clips import Clips
from asc.plugins import Plugin
from asc.settings import FeatureSettings

Draws = Sequence[NDArray[Any]]
Order = NDArray[np.int64]
"""The clips of an epoch, as iterations × batch."""


class Batch(NamedTuple):
    x: Tensor
    """The features, as clips × 1 × bands × frames."""
    y: Tensor | None = None
    """The labels, as clips × classes probabilities."""
    visible: Tensor | None = None
    """It is false where the network is to hide the features."""
    taught: Tensor | None = None
    """A teacher's probabilities, as clips × classes."""


class Augmentation(ABC):
    """Draws its random numbers before each epoch, and applies one iteration's share of them in each step."""

    stream: ClassVar[str] = "custom"
    """The name of its random stream. Changing it changes every draw."""
    apply: ClassVar[Callable[..., Batch]]
    """A static function of a batch and the arguments, so that all seeds share its compiled form."""

    @abstractmethod
    def draw(self, random: np.random.Generator, order: Order) -> Draws:
        """Returns arrays that have one entry for each iteration of an epoch."""

    def arguments(self, drawn: Sequence[Tensor]) -> Sequence[Any]:
        """Turns one iteration's entries into the arguments of `apply`."""
        return drawn

    @property
    def tables(self) -> Sequence[Tensor]:
        """The tensors that `arguments` looks entries up in, and whose length depends on the corpus."""
        return ()

    def for_training(self, training: Training) -> "Augmentation":
        """Returns the augmentation for one seed. One that has no state of its own serves all seeds."""
        return self


@dataclass(frozen=True)
class PretrainingClips:
    """What an augmentation may read of the labelled training clips. A place is an index into `clips`."""

    clips: Clips
    features: FeatureSettings
    classes: int
    pairs: Sequence[tuple[int, int]]
    """The places of a source clip and of another device's clip that is parallel to it."""
    other_devices: Sequence[int]
    """The places of the clips that are not the source device's."""
    copies: Clips
    """Equally many convolved copies of each clip, if an augmentation asked for them."""


class AugmentationSettings(Plugin):
    """The plug-in of an augmentation. A bundled one has a setting of its own name, which switches it on."""

    section = "augment"
    tells_devices_apart: ClassVar[bool] = False
    """Whether it reads `pairs` or `other_devices`."""
    needs_parallel_clips: ClassVar[bool] = False
    disguises_device: ClassVar[bool] = False
    """Whether it makes a clip sound like another device's. The fine-tuning for one device leaves it out."""

    @abstractmethod
    def build(self, training: PretrainingClips) -> Augmentation: ...

    def convolved_copies(self) -> tuple[str, int] | None:
        """Returns the key of a folder of impulse responses and the copies of each clip, if the cache must hold such."""
        return None


def partners(random: np.random.Generator, order: Order) -> Order:
    """Draws a permutation of each batch."""
    return random.random(order.shape).argsort(axis=1)
