"""SE-Trans, the baseline of the ICME 2024 challenge (Bai et al.), with frequency as its first axis like the others."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from asc.models.network import Network, NetworkSettings, Width, hide
from asc.models.wide_maps import conv3x3
from asc.normalization.base import Normalization
from asc.schema import OmittedAt
from asc.settings import DropoutRate, FeatureSettings

TOKENS, HEADS, FEED_FORWARD, SQUEEZE = 16, 8, 32, 16


class SETransSettings(NetworkSettings):
    title = "SE-Trans"
    takes_any_length = True
    width: Width = 1.0
    """The channels are multiplied by this, up to 16."""
    transformer_dropout: Annotated[DropoutRate, OmittedAt(0.1)] = 0.1
    """The dropout rate of the Transformer layer."""

    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        return SETrans(self, features, classes, norm)

    def smallest_input(self) -> tuple[int, int]:
        # Each of the two poolings halves both sides.
        return 4, 4


class Unit(nn.Module):
    """Convolution, batch norm, squeeze-and-excitation and ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        hidden = max(1, outputs // SQUEEZE)
        self.gate = nn.Sequential(
            nn.Linear(outputs, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, outputs, bias=False), nn.Sigmoid()
        )
        nn.init.xavier_uniform_(self.convolution.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(conv3x3(x, self.convolution.weight))
        return functional.relu(x * self.gate(x.mean((2, 3)))[..., None, None], inplace=True)


class Encoder(nn.Module):
    """`nn.TransformerEncoderLayer`, but its dropout masks are an argument, so that each seed draws its own."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, FEED_FORWARD), nn.Linear(FEED_FORWARD, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.keep_rate = 1 - dropout
        self.mask_sizes = [HEADS * TOKENS * TOKENS, TOKENS * width, TOKENS * FEED_FORWARD, TOKENS * width]
        nn.init.xavier_uniform_(self.project.weight)
        nn.init.zeros_(self.project.bias)
        nn.init.zeros_(self.merge.bias)

    def forward(self, x: Tensor, dropout_mask: Tensor | None) -> Tensor:
        def dropped(values: Tensor, place: int) -> Tensor:
            if dropout_mask is None:
                return values
            mask: Tensor = dropout_mask.split(self.mask_sizes, 1)[place]
            return values * mask.reshape(values.shape) / self.keep_rate

        query, key, value = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        attention = dropped((query @ key.mT / math.sqrt(query.shape[-1])).softmax(-1), 0)
        x = self.first_norm(x + dropped(self.merge((attention @ value).transpose(1, 2).flatten(2)), 1))
        encoded: Tensor = self.second_norm(x + dropped(self.contract(dropped(self.expand(x).relu(), 2)), 3))
        return encoded


class Extractor(nn.Module):
    def __init__(self, settings: SETransSettings, features: FeatureSettings, norm: Normalization) -> None:
        super().__init__()
        narrow, self.width = max(1, round(64 * settings.width)), HEADS * max(1, round(128 * settings.width / HEADS))
        self.norm = nn.Sequential(*norm.input_layers(features.bands))
        self.band_norm = nn.BatchNorm1d(features.bands)
        self.layers = nn.Sequential(
            *(Unit(1, narrow), Unit(narrow, narrow), nn.AvgPool2d(2), *norm.stage_layers()),
            *(Unit(narrow, self.width), Unit(self.width, self.width), nn.AvgPool2d(2), *norm.stage_layers()),
        )
        # Adaptive pooling as a matrix, since its own backward pass is not deterministic on a GPU.
        pooling = functional.adaptive_avg_pool1d(torch.eye(features.frames // 4), TOKENS)
        self.pooling = nn.Buffer(pooling, persistent=False)
        self.encoder = Encoder(self.width, settings.transformer_dropout)

    def forward(self, x: Tensor, dropout_mask: Tensor | None = None) -> Tensor:
        maps = self.layers(self.band_norm(self.norm(x).squeeze(1)).unsqueeze(1))
        # Not `amax`: its gradient looks for the maximum again, and compiled in bf16 may find none and divide by zero.
        embeddings: Tensor = self.encoder((maps.mean(2) @ self.pooling).mT, dropout_mask).max(1).values
        return embeddings


class SETrans(Network):
    def __init__(self, settings: SETransSettings, features: FeatureSettings, classes: int, norm: Normalization) -> None:
        super().__init__()
        self.extractor = extractor = Extractor(settings, features, norm)
        self.classifier = classifier = nn.Linear(extractor.width, classes)
        nn.init.xavier_uniform_(classifier.weight)
        nn.init.zeros_(classifier.bias)
        self.classes, self.embedding_size = classes, extractor.width
        self.mask_shape, self.keep_rate = (sum(extractor.encoder.mask_sizes),), extractor.encoder.keep_rate

    def compute(self, x: Tensor, dropout_mask: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        z = self.extractor(hide(x, visible), dropout_mask)
        return z, self.classifier(z)
