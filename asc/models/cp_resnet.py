"""CP-ResNet with frequency damping (Koutini et al.), as used by Chen, Tan and Li (ICME 2024)."""

import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from asc.models.maps import MapExtractor, MapHead, MapNetwork
from asc.models.network import Network, NetworkSettings, Width, hide
from asc.models.wide_maps import conv3x3
from asc.normalization.base import Normalization
from asc.schema import OmittedAt
from asc.settings import FeatureSettings

MIN_DEVIATION = 1e-5
STAGE_BLOCKS = 4
STEM_KERNEL = 5
STEM_WEIGHT = "extractor.stem.weight"


class BlockShape(NamedTuple):
    channels: int
    kernels: tuple[int, int]
    pooled: bool


class CPResNetSettings(NetworkSettings):
    title = "CP-ResNet"
    takes_any_length = takes_any_scale = True
    width: Width = 1.0
    """The channels are multiplied by this, up to 16."""
    rho: Annotated[int, Field(ge=0, le=22), OmittedAt(4)] = 4
    """ρ, from 0 to 22: after the first block, this many convolutions are 3×3 and the rest are 1×1."""
    damping: Annotated[float, Field(gt=0, le=1), OmittedAt(0.1)] = 0.1
    """λ, the factor of each kernel's outer frequency taps. With 1 the network is undamped."""
    deltas: Annotated[bool, OmittedAt(False)] = False
    """Whether the input has a second channel, of deltas."""

    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        return CPResNet(self, features, classes, norm)

    def smallest_input(self) -> tuple[int, int]:
        # The stem and each of the three poolings halve both sides.
        return 17, 17

    @property
    def blocks(self) -> list[BlockShape]:
        kernels = [3, 1] + [3] * self.rho + [1] * (22 - self.rho)
        channels = max(1, round(128 * self.width))
        return [
            BlockShape(channels * 2 ** (index // STAGE_BLOCKS), pair, pooled=index in (0, 1, 3))
            for index, pair in enumerate(zip(kernels[::2], kernels[1::2], strict=True))
        ]

    @property
    def receptive_field(self) -> int:
        """The bands, or the frames, that one unit of the last layer can see."""
        field, stride = STEM_KERNEL, 2
        for block in self.blocks:
            field += (sum(block.kernels) - 2 + block.pooled) * stride
            stride *= 1 + block.pooled
        return field

    def derived_columns(self, features: FeatureSettings) -> dict[str, str]:
        field = self.receptive_field
        return {
            "model.rho": str(self.rho),
            "model.damping": f"{self.damping:g}",
            "receptive_field.frames": str(field),
            "receptive_field.bands": str(min(field, features.bands)),
            "receptive_field.seconds": f"{field * features.hop / features.sample_rate:.3g}",
        }


def damping_matrix(kernel: int, damping: float) -> Tensor:
    """Returns a column with each frequency tap's factor: one at the centre, and linearly down to λ at the edges."""
    return 1 - (1 - damping) * torch.linspace(-1, 1, kernel).abs().unsqueeze(1) if kernel > 1 else torch.ones(1, 1)


class DampedConv2d(nn.Conv2d):
    """Convolves with W ⊙ C. C is a tensor, so that every λ shares one compiled graph."""

    def __init__(self, inputs: int, outputs: int, kernel: int, damping: float, variance: float, stride: int = 1):
        super().__init__(inputs, outputs, kernel, stride, padding=min(kernel // 2, 1), bias=False)
        self.damping = nn.Buffer(damping_matrix(kernel, damping), persistent=False)
        nn.init.normal_(self.weight, std=math.sqrt(variance))

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight * self.damping if self.kernel_size[0] > 1 else self.weight
        if self.kernel_size[0] == 3:
            return conv3x3(input, weight)
        return functional.conv2d(input, weight, None, self.stride, self.padding)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernels: tuple[int, int], damping: float, depth: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            DampedConv2d(inputs, outputs, kernels[0], damping, 2 / (depth * kernels[0] ** 2 * outputs)),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            DampedConv2d(outputs, outputs, kernels[1], damping, variance=0),
            nn.BatchNorm2d(outputs),
        )
        projection = [DampedConv2d(inputs, outputs, 1, damping, 2 / outputs), nn.BatchNorm2d(outputs)]
        self.shortcut = nn.Sequential(*projection if inputs != outputs else ())

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.residual(x) + self.shortcut(x), inplace=True)


def standardised(x: Tensor) -> Tensor:
    """Standardises each clip as a whole, which makes the base of the logarithm irrelevant."""
    return (x - x.mean((1, 2, 3), keepdim=True)) / x.std((1, 2, 3), keepdim=True).clamp_min(MIN_DEVIATION)


def deltas(x: Tensor) -> Tensor:
    edged = torch.cat([x[..., :1], x[..., :1], x, x[..., -1:], x[..., -1:]], dim=-1)
    return (edged[..., 3:-1] - edged[..., 1:-3] + 2 * (edged[..., 4:] - edged[..., :-4])) / 10


class Extractor(MapExtractor):
    def __init__(self, settings: CPResNetSettings, bands: int, norm: Normalization) -> None:
        super().__init__()
        self.with_deltas, inputs, blocks = settings.deltas, 1 + settings.deltas, settings.blocks
        channels = blocks[0].channels
        self.norm = nn.Sequential(*norm.input_layers(bands))
        self.stem = DampedConv2d(inputs, channels, STEM_KERNEL, settings.damping, 2 / (STEM_KERNEL**2 * inputs), 2)
        layers: list[nn.Module] = [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        for number, block in enumerate(blocks, 1):
            layers.append(Block(channels, block.channels, block.kernels, settings.damping, len(blocks)))
            if block.pooled:
                layers.append(nn.MaxPool2d(2))
            if number % STAGE_BLOCKS == 0:
                layers += norm.stage_layers()
            channels = block.channels
        self.layers, self.channels = nn.Sequential(*layers), channels

    def maps(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.norm(standardised(x))
        if self.with_deltas:
            x = torch.cat([x, standardised(deltas(x))], dim=1)
        maps: Tensor = self.layers(self.stem(hide(x, visible)))
        return maps


class CPResNet(MapNetwork):
    extractor: Extractor

    def __init__(
        self, settings: CPResNetSettings, features: FeatureSettings, classes: int, norm: Normalization
    ) -> None:
        super().__init__()
        self.extractor = Extractor(settings, features.bands, norm)
        self.classes, self.embedding_size = classes, self.extractor.channels
        self.classifier = MapHead(DampedConv2d(self.embedding_size, classes, 1, 1, variance=0), nn.BatchNorm2d(classes))

    def fitted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Drops the stem's weights for deltas if this network takes none."""
        if STEM_WEIGHT not in weights or weights[STEM_WEIGHT].ndim != 4:
            return weights
        return {**weights, STEM_WEIGHT: weights[STEM_WEIGHT][:, : self.extractor.stem.in_channels]}
