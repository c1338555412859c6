"""CP-Mobile (Schmid, Morocutti, Masoudian, Koutini and Widmer, DCASE 2023), as the Task 1 baselines simplify it."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from asc.models.maps import MapExtractor, MapHead, MapNetwork
from asc.models.network import Network, NetworkSettings, Width, hide
from asc.normalization.base import Normalization
from asc.settings import FeatureSettings

BASE_CHANNELS, CHANNEL_STEP = 32, 8
# Each stage's blocks, by their stride along bands and frames.
STAGES = (((1, 1), (1, 1), (1, 2)), ((2, 1), (1, 1)), ((1, 1),))
Growth = Annotated[float, Field(ge=1, le=8)]


class CPMobileSettings(NetworkSettings):
    title = "CP-Mobile"
    takes_any_length = True

    width: Width = 1.0
    """The channels are multiplied by this, up to 16."""
    multiplier: Growth = 1.8
    """Each stage has this many times the channels of the one before."""
    expansion: Growth = 2.1
    """Within a block, the channels are this many times those of its input."""

    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        return CPMobile(self, features.bands, classes, norm)


def rounded(channels: float) -> int:
    """Returns the nearest multiple of 8, or the next if that would lose over a tenth."""
    nearest = max(CHANNEL_STEP, int(channels + CHANNEL_STEP / 2) // CHANNEL_STEP * CHANNEL_STEP)
    return nearest + CHANNEL_STEP if nearest < 0.9 * channels else nearest


class StridedDepthwise(nn.Conv2d):
    """Runs in fp32 on a CPU, where this convolution's gradient in bf16 would take a third of the whole step."""

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or input.dtype != torch.bfloat16:
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def unit(inputs: int, outputs: int, kernel: int, stride: tuple[int, int] = (1, 1), groups: int = 1) -> list[nn.Module]:
    kind = StridedDepthwise if groups > 1 and stride != (1, 1) else nn.Conv2d
    convolution = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
    return [convolution, nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: float, stride: tuple[int, int]) -> None:
        super().__init__()
        wide = rounded(inputs * expansion)
        self.layers = nn.Sequential(
            *unit(inputs, wide, 1),
            nn.ReLU(inplace=True),
            *unit(wide, wide, 3, stride, groups=wide),
            nn.ReLU(inplace=True),
            *unit(wide, outputs, 1),
        )
        self.adds_input = inputs == outputs
        self.shortcut = nn.Identity() if stride == (1, 1) else nn.AvgPool2d(3, stride, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.layers(x) + self.shortcut(x) if self.adds_input else self.layers(x), inplace=True)


class Extractor(MapExtractor):
    def __init__(self, settings: CPMobileSettings, bands: int, norm: Normalization) -> None:
        super().__init__()
        channels = base = rounded(BASE_CHANNELS * settings.width)
        self.norm = nn.Sequential(*norm.input_layers(bands))
        layers = [*unit(1, base // 4, 3, (2, 2)), nn.ReLU(inplace=True)]
        layers += [*unit(base // 4, base, 3, (2, 2)), nn.ReLU(inplace=True)]
        for depth, strides in enumerate(STAGES):
            for stride in strides:
                outputs = rounded(base * settings.multiplier**depth)
                layers.append(Block(channels, outputs, settings.expansion, stride))
                channels = outputs
            layers += norm.stage_layers()
        self.layers, self.channels = nn.Sequential(*layers), channels

    def maps(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        maps: Tensor = self.layers(hide(self.norm(x), visible))
        return maps


class CPMobile(MapNetwork):
    def __init__(self, settings: CPMobileSettings, bands: int, classes: int, norm: Normalization) -> None:
        super().__init__()
        self.extractor = extractor = Extractor(settings, bands, norm)
        self.classes, self.embedding_size = classes, extractor.channels
        self.classifier = MapHead(*unit(extractor.channels, classes, 1))
