"""What a normalisation can do: transform each device's features, or put layers into the network."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asc.plugins import Plugin

if TYPE_CHECKING:
    from torch import nn

Array = NDArray[np.float64]


class Moments(NamedTuple):
    """The mean and the standard deviation of each band, over a device's training clips."""

    mean: Array
    deviation: Array


class Affine(NamedTuple):
    """x → (x − centre)·scale + offset, by band. Subtracting first keeps a constant band exact under a huge scale."""

    centre: Array | float = 0.0
    scale: Array | float = 1.0
    offset: Array | float = 0.0


class Normalization(Plugin):
    """Transforms each device's features by the statistics of its training clips. A subclass defines `affine`."""

    section = "moments"
    uses_statistics: ClassVar[bool] = True
    """Whether it reads the target devices' training audio, so that `setting` matters."""
    uses_deviation: ClassVar[bool] = True
    """Whether it reads the targets' standard deviation, so that `moments.deviation` matters."""
    on_source: ClassVar[str | None] = None
    """The simpler normalisation that does the same to source clips, if there is one. The two share pretraining."""
    corrects_spectrum: ClassVar[bool] = False
    """Whether it acts before the mel bank, and so has a feature cache of its own."""

    def affine(self, device: Moments, source: Moments) -> Affine:
        """Returns the transform of one device's clips. The device may be the source itself."""
        return Affine()

    def spectrum_shift(self, gaps: Array) -> Array | float:
        """Returns how far the common log spectrum lies below the source's. `gaps` has that distance for each device."""
        return 0.0

    def input_layers(self, bands: int) -> list["nn.Module"]:
        """Returns new layers for the network's input, which is clips × 1 × bands × frames."""
        return []

    def stage_layers(self) -> list["nn.Module"]:
        """Returns new layers to follow one stage of the network."""
        return []


class NoNormalization(Normalization):
    uses_statistics = uses_deviation = False


class LayerNormalization(NoNormalization):
    """Normalises each clip inside the network. A subclass defines `input_layers`, and may define `stage_layers`."""

    section = "model"
