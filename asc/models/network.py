"""What every method may assume of a network, and what planning may ask of its settings."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from asc.normalization.base import Normalization
from asc.plugins import Plugin
from asc.settings import FeatureSettings

Width = Annotated[float, Field(gt=0, le=16)]


class Network(nn.Module):
    """Maps clips × 1 × bands × frames to logits, by an `extractor` g of embeddings and a `classifier` f of those."""

    extractor: nn.Module
    classifier: nn.Module
    classes: int
    embedding_size: int
    class_weights: tuple[str, ...] = ("classifier.",)
    """The names of the weights that belong to one set of classes start with one of these."""
    mask_shape: tuple[int, ...] = (0,)
    """The shape of one clip's dropout mask, if the network takes its masks as an argument."""
    keep_rate = 1.0
    """The share of a dropout mask that is true."""

    def forward(self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        return self.outputs(x, dropout_mask, visible)[1]

    def outputs(
        self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Returns the embeddings and the logits. `visible` is false where SpecAugment hides the input.

        In training mode, a dropout mask that is not given is drawn from torch's default generator.
        """
        if dropout_mask is None and self.training and self.keep_rate < 1:
            dropout_mask = torch.rand(len(x), *self.mask_shape, device=x.device) < self.keep_rate
        return self.compute(x, dropout_mask, visible)

    def compute(self, x: Tensor, dropout_mask: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        """Does the work of `outputs`. A network overrides it if it takes masks or hides its input later."""
        z = self.extractor(hide(x, visible))
        return z, self.classifier(z)

    def encode(self, x: Tensor) -> Tensor:
        """Returns a code for each clip, from which its embedding and its logits follow while the head is frozen."""
        code: Tensor = self.extractor(x)
        return code

    def embeddings_of(self, code: Tensor) -> Tensor:
        return code

    def logits_of(self, code: Tensor) -> Tensor:
        logits: Tensor = self.classifier(code)
        return logits

    def head(self) -> Iterator[nn.Module]:
        """Yields the layers from the embedding to the logits."""
        yield self.classifier

    def fitted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Returns pretrained weights in the shapes that this network needs, where it can make them fit."""
        return weights


class NetworkSettings(Plugin):
    """The plug-in of a network."""

    section = "model"
    title: ClassVar[str | None] = None
    """Its name in a table, if that is not the one that the study gives."""
    mel_settings: ClassVar[Mapping[str, Any]] = {}
    """The settings of `features` that the network must have, whatever the study says."""
    takes_any_length: ClassVar[bool] = False
    """Whether its weights fit any number of frames."""
    takes_any_scale: ClassVar[bool] = False
    """Whether it standardises each clip, so that its weights fit any kind of logarithm."""
    has_stages: ClassVar[bool] = True
    """Whether `build` puts a normalisation's `stage_layers` into the network."""

    @abstractmethod
    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        """Returns a new network, with the layers of `norm` in it."""

    def smallest_input(self) -> tuple[int, int]:
        """Returns the fewest bands and frames that the network can take."""
        return 1, 1

    def derived_columns(self, features: FeatureSettings) -> dict[str, str]:
        """Returns what the report and MLflow show beside the settings, such as a receptive field."""
        return {}


def hide(x: Tensor, visible: Tensor | None) -> Tensor:
    """Fills what is not visible with its channel's mean, which is the usual zero for a standardised clip."""
    return x if visible is None else torch.where(visible, x, x.mean((2, 3), keepdim=True))


def batch_norms(module: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    return [part for part in module.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)]
