"""A network as stages and exported models describe it, and how to build it from that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from asc.models.registry import NETWORKS
from asc.normalization.base import Normalization
from asc.normalization.registry import NORMALIZATIONS
from asc.plugins import Choice, Values
from asc.settings import FeatureSettings

if TYPE_CHECKING:
    from asc.models.network import Network, NetworkSettings


@dataclass(frozen=True)
class Blueprint:
    """A network together with any normalisation that sits inside it."""

    model: Values
    """The network's `name` and settings. A normalisation adds its name as `frequency_norm`, and its own settings."""
    code: str | None = None

    @staticmethod
    def of(network: Choice["NetworkSettings"], norm: Choice[Normalization] | None) -> "Blueprint":
        model = {"name": network.name, **network.values}
        if norm:
            model |= {"frequency_norm": norm.name, **norm.values}
        if norm and norm.code:
            model["frequency_norm_code"] = norm.code
        return Blueprint(model, network.code)

    @property
    def network(self) -> Choice["NetworkSettings"]:
        return Choice(NETWORKS, self.model["name"], self.model, self.code)

    @property
    def norm(self) -> Choice[Normalization]:
        name, code = self.model.get("frequency_norm", "none"), self.model.get("frequency_norm_code")
        return Choice(NORMALIZATIONS, name, self.model, code)

    def build(self, features: FeatureSettings, classes: int) -> "Network":
        return self.network.plugin.build(features, classes, self.norm.plugin)
