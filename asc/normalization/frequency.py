"""Normalisation of each clip's bands inside a network, alike in training and inference.

Residual Normalization: Kim, Yang, Kim and Chang, "Domain Generalization on Efficient Acoustic Scene Classification
using Residual Normalization", arXiv:2111.06531. RFN: Kim et al., "Domain Generalization with Relaxed Instance
Frequency-wise Normalization for Multi-device Acoustic Scene Classification", Interspeech 2022.
"""

from typing import Annotated, ClassVar

import torch
from torch import Tensor, nn

from asc.normalization.base import LayerNormalization
from asc.schema import Probability, UsualRange

EPSILON = 1e-5


def _normalised(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    centred = x - x.mean(axes, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(axes, keepdim=True) + EPSILON)


class ResNormLayer(nn.Module):
    """l·x + IFN(x), where IFN standardises each band over channels and time."""

    def __init__(self, relaxation: float) -> None:
        super().__init__()
        self.relaxation = nn.Buffer(torch.tensor(relaxation), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.relaxation * x + _normalised(x, (1, 3))


class RFNLayer(ResNormLayer):
    """l·LN(x) + (1 − l)·IFN(x), where LN standardises the whole clip."""

    def forward(self, x: Tensor) -> Tensor:
        return self.relaxation * _normalised(x, (1, 2, 3)) + (1 - self.relaxation) * _normalised(x, (1, 3))


class ResNorm(LayerNormalization):
    """Residual Normalization, at the input and after each stage."""

    layer: ClassVar[type[ResNormLayer]] = ResNormLayer
    relaxation: Annotated[Probability, UsualRange(0, 1, log=False)] = 0.1
    """The weight l of the part that is not standardised by band."""

    def input_layers(self, bands: int) -> list[nn.Module]:
        return self.stage_layers()

    def stage_layers(self) -> list[nn.Module]:
        return [self.layer(self.relaxation)]


class RFN(ResNorm):
    """Relaxed instance frequency-wise normalization, at the input and after each stage."""

    layer = RFNLayer
    relaxation: Annotated[Probability, UsualRange(0, 1, log=False)] = 0.5
