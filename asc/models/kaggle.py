"""The Kaggle CNN as used by Olvera, Vincent and Gasso (ICASSP 2022): an extractor g and a classifier f."""

from torch import Tensor, nn

from asc.models.folding import InputConv2d
from asc.models.frequency_norm import frequency_norm
from asc.models.network import Network, hide
from asc.models.shapes import embedding_size, kaggle_blocks
from asc.settings import FeatureSettings, ModelSettings


class Classifier(nn.Module):
    """Dropout masks are an argument, so that each seed draws its own outside the captured step."""

    def __init__(self, inputs: int, settings: ModelSettings, classes: int) -> None:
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
    head = "classifier.output."

    def __init__(self, settings: ModelSettings, features: FeatureSettings, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.embedding_size = embedding_size(settings, features.bands, features.frames)
        layers, channels = frequency_norm(settings), 1
        for depth, block in enumerate(kaggle_blocks(settings)):
            convolution = nn.Conv2d if depth else InputConv2d
            layers.append(convolution(channels, block.channels, block.kernel, block.stride, block.padding))
            channels = block.channels
            if block.pool_stride:
                # ReLU commutes with a maximum, and is cheaper on the pooled map.
                layers += [nn.MaxPool2d(settings.pool, block.pool_stride), nn.ReLU(), nn.BatchNorm2d(channels)]
                layers += frequency_norm(settings)
            else:
                layers.append(nn.ReLU())
        self.extractor = nn.Sequential(*layers, nn.Flatten())
        self.classifier = classifier = Classifier(self.embedding_size, settings, classes)
        self.mask_shape, self.keep_rate = (len(classifier.hidden), settings.hidden), classifier.keep_rate

    def outputs(
        self, x: Tensor, dropout_mask: Tensor | None = None, visible: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        z = self.extractor(hide(x, visible))
        return z, self.classifier(z, dropout_mask)
