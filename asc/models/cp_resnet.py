"""CP-ResNet with frequency damping (Koutini et al.), as used by Chen, Tan and Li (ICME 2024)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.models.frequency_norm import frequency_norm
from asc.models.network import Network, hide
from asc.models.shapes import STEM_KERNEL, residual_blocks
from asc.models.wide_maps import conv3x3
from asc.settings import ModelSettings

MIN_DEVIATION = 1e-5
STAGE_BLOCKS = 4


def damping_matrix(kernel: int, damping: float) -> Tensor:
    """Frequency taps × 1: from one at the centre, linearly down to λ at the edges."""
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
    """By each clip's one mean and deviation, which makes the base of the logarithm irrelevant."""
    return (x - x.mean((1, 2, 3), keepdim=True)) / x.std((1, 2, 3), keepdim=True).clamp_min(MIN_DEVIATION)


def deltas(x: Tensor) -> Tensor:
    edged = torch.cat([x[..., :1], x[..., :1], x, x[..., -1:], x[..., -1:]], dim=-1)
    return (edged[..., 3:-1] - edged[..., 1:-3] + 2 * (edged[..., 4:] - edged[..., :-4])) / 10


class Extractor(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.with_deltas, inputs, blocks = settings.deltas, 1 + settings.deltas, residual_blocks(settings)
        channels = blocks[0].channels
        self.norm = nn.Sequential(*frequency_norm(settings))
        self.stem = DampedConv2d(inputs, channels, STEM_KERNEL, settings.damping, 2 / (STEM_KERNEL**2 * inputs), 2)
        layers: list[nn.Module] = [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        for number, block in enumerate(blocks, 1):
            layers.append(Block(channels, block.channels, block.kernels, settings.damping, len(blocks)))
            layers += [nn.MaxPool2d(2)] * block.pooled
            layers += frequency_norm(settings) if number % STAGE_BLOCKS == 0 else []
            channels = block.channels
        self.layers, self.channels = nn.Sequential(*layers), channels

    def maps(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.norm(standardised(x))
        if self.with_deltas:
            x = torch.cat([x, standardised(deltas(x))], dim=1)
        maps: Tensor = self.layers(self.stem(hide(x, visible)))
        return maps

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x).mean((2, 3))


class Head(nn.Module):
    """Takes maps or their means. In evaluation mode it is linear, so both give the same logits."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(DampedConv2d(channels, classes, 1, 1, variance=0), nn.BatchNorm2d(classes))

    def forward(self, z: Tensor) -> Tensor:
        logits: Tensor = self.layers(z if z.ndim == 4 else z[..., None, None]).mean((2, 3))
        return logits


class CPResNet(Network):
    extractor: Extractor

    def __init__(self, settings: ModelSettings, classes: int) -> None:
        super().__init__()
        self.extractor = Extractor(settings)
        self.classes, self.embedding_size = classes, self.extractor.channels
        self.classifier = Head(self.embedding_size, classes)

    def outputs(
        self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        maps = self.extractor.maps(x, visible)
        return maps.mean((2, 3)), self.classifier(maps)
