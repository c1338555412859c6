"""The Kaggle CNN as used by Olvera, Vincent and Gasso (ICASSP 2022): an extractor g and a classifier f."""

from typing import NamedTuple

from torch import Tensor, nn

from asc.models.folding import InputConv2d
from asc.models.network import Network, NetworkSettings, Width, hide
from asc.normalization.base import Normalization
from asc.schema import Count
from asc.settings import DropoutRate, FeatureSettings, LayerSize


class Block(NamedTuple):
    """Convolution and ReLU, then max-pooling and batch norm if `pool_stride` is given. A pair is (bands, frames)."""

    channels: int
    kernel: int
    stride: tuple[int, int]
    padding: int
    pool_stride: tuple[int, int] | None


BLOCKS = (
    Block(48, 11, (2, 3), 5, (1, 2)),
    Block(128, 5, (2, 3), 2, (2, 2)),
    Block(192, 3, (1, 1), 1, None),
    Block(192, 3, (1, 1), 1, None),
    Block(128, 3, (1, 1), 0, (1, 2)),
)


class KaggleSettings(NetworkSettings):
    title = "Kaggle CNN"
    width: Width = 1.0
    """The channels are multiplied by this, up to 16."""
    hidden: LayerSize = 256
    """The size of the classifier's two hidden layers."""
    dropout: DropoutRate = 0.25
    """The classifier's dropout rate."""
    pool: Count = 3
    """The side of the pooling kernel."""

    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        return Kaggle(self, features, classes, norm)

    @property
    def blocks(self) -> list[Block]:
        return [block._replace(channels=max(1, round(block.channels * self.width))) for block in BLOCKS]

    def smallest_input(self) -> tuple[int, int]:
        sizes = [1, 1]
        for block in reversed(BLOCKS):
            for axis in (0, 1):
                if block.pool_stride:
                    sizes[axis] = (sizes[axis] - 1) * block.pool_stride[axis] + self.pool
                sizes[axis] = (sizes[axis] - 1) * block.stride[axis] + block.kernel - 2 * block.padding
        return sizes[0], sizes[1]

    def embedding_size(self, bands: int, frames: int) -> int:
        sizes = [bands, frames]
        for block in BLOCKS:
            for axis in (0, 1):
                sizes[axis] = (sizes[axis] + 2 * block.padding - block.kernel) // block.stride[axis] + 1
                if block.pool_stride:
                    sizes[axis] = (sizes[axis] - self.pool) // block.pool_stride[axis] + 1
        return self.blocks[-1].channels * sizes[0] * sizes[1]


class Classifier(nn.Module):
    """Dropout masks are an argument, so that each seed draws its own outside the captured step."""

    def __init__(self, inputs: int, settings: KaggleSettings, classes: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(inputs, settings.hidden), nn.Linear(settings.hidden, settings.hidden)])
        self.output = nn.Linear(settings.hidden, classes)
        self.keep_rate = 1 - settings.dropout

    def forward(self, z: Tensor, dropout_mask: Tensor | None = None) -> Tensor:
        for depth, layer in enumerate(self.hidden):
            z = layer(z).relu()
            if dropout_mask is not None:
                z = z * dropout_mask[:, depth] / self.keep_rate
        logits: Tensor = self.output(z)
        return logits


class Kaggle(Network):
    class_weights = ("classifier.output.",)

    def __init__(self, settings: KaggleSettings, features: FeatureSettings, classes: int, norm: Normalization) -> None:
        super().__init__()
        self.classes = classes
        self.embedding_size = settings.embedding_size(features.bands, features.frames)
        layers, channels = norm.input_layers(features.bands), 1
        for depth, block in enumerate(settings.blocks):
            convolution = nn.Conv2d if depth else InputConv2d
            layers.append(convolution(channels, block.channels, block.kernel, block.stride, block.padding))
            channels = block.channels
            if block.pool_stride:
                # ReLU commutes with a maximum, and is cheaper on the pooled map.
                layers += [nn.MaxPool2d(settings.pool, block.pool_stride), nn.ReLU(), nn.BatchNorm2d(channels)]
                layers += norm.stage_layers()
            else:
                layers.append(nn.ReLU())
        self.extractor = nn.Sequential(*layers, nn.Flatten())
        self.classifier = classifier = Classifier(self.embedding_size, settings, classes)
        self.mask_shape, self.keep_rate = (len(classifier.hidden), settings.hidden), classifier.keep_rate

    def compute(self, x: Tensor, dropout_mask: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        z = self.extractor(hide(x, visible))
        return z, self.classifier(z, dropout_mask)
