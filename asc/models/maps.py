"""What the networks share whose head classifies each place of a map, and then takes the mean."""

from abc import abstractmethod

from torch import Tensor, nn

from asc.models.network import Network


class MapExtractor(nn.Module):
    @abstractmethod
    def maps(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        """Returns clips × channels × bands × frames."""

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x).mean((2, 3))


class MapHead(nn.Module):
    """Takes maps or their means. In evaluation mode it is linear, so both give the same logits."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, z: Tensor) -> Tensor:
        logits: Tensor = self.layers(z if z.ndim == 4 else z[..., None, None]).mean((2, 3))
        return logits


class MapNetwork(Network):
    extractor: MapExtractor

    def compute(self, x: Tensor, dropout_mask: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        maps = self.extractor.maps(x, visible)
        return maps.mean((2, 3)), self.classifier(maps)
