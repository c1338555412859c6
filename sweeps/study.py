"""The schema of a study."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from analysis.design import Comparison
from asc.models.shapes import smallest_input
from asc.settings import (
    AdaptSettings,
    Count,
    DataSettings,
    DeviceSetting,
    FeatureSettings,
    ModelSettings,
    MomentSettings,
    Normalization,
    PretrainSettings,
    Settings,
    SyntheticSettings,
    is_reference,
    ours_or_users,
)
from asc.usercode import Sources

# Each seed of a pack needs its own stream, and torch has 32 per GPU.
MAX_PACK = 32


class Config(Settings):
    """The settings of one cell. Any of them can be an axis of the grid."""

    normalization: Normalization = "none"
    adaptation: Annotated[str, ours_or_users("none", "ADA", "CADA")] = "none"
    setting: DeviceSetting = "independent"
    applied: Literal["throughout", "inference"] = "throughout"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    data: DataSettings = DataSettings()
    features: FeatureSettings = FeatureSettings()
    moments: MomentSettings = MomentSettings()
    model: ModelSettings = ModelSettings()
    pretrain: PretrainSettings = PretrainSettings()
    adapt: AdaptSettings = AdaptSettings()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        bands, frames = (1, 1) if is_reference(self.model.name) else smallest_input(self.model)
        if self.features.bands < bands:
            raise ValueError(f"features.bands is {self.features.bands}, but the network needs at least {bands}")
        if self.features.frames < frames:
            raise ValueError(
                f"features.seconds ({self.features.seconds:g}) gives {self.features.frames} frames, but the network "
                f"needs at least {frames}. Lengthen the clips, or set features.hop to "
                f"{max(1, (self.features.samples - 1) // (frames - 1))} or less"
            )
        if not self.data.holdout and self.pretrain.needs_validation:
            raise ValueError("with data.holdout at 0, set pretrain.keep to last and pretrain.patience to none")
        return self


class Resources(Settings):
    """What one Tune trial asks for."""

    cpus: Count = 1
    gpus: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = "auto"
    pack: Literal["auto"] | Annotated[int, Field(ge=1, le=MAX_PACK)] = "auto"
    checkpoint_seconds: Annotated[float, Field(ge=1)] = 120


class Declared(Settings):
    name: str
    cells: Annotated[dict[str, str], Field(min_length=1)]
    against: Annotated[dict[str, str], Field(min_length=1)]
    margin: Annotated[float, Field(gt=0)] | None = None


class Header(Settings):
    """What holds for the whole study, and so cannot be an axis."""

    name: str
    recipe: Literal["adaptation"] = "adaptation"
    synthetic: SyntheticSettings | None = None
    resources: Resources = Resources()
    baseline: dict[str, str] = Field(default_factory=dict)
    comparisons: tuple[Declared, ...] = ()


@dataclass(frozen=True)
class Combination:
    axes: dict[str, str]
    config: Config


@dataclass(frozen=True)
class Study:
    header: Header
    seeds: list[int]
    combinations: list[Combination]
    """The full product of the axes, in grid order."""
    baseline: dict[str, str]
    comparisons: list[Comparison]
    code: dict[str, Sources]
    """The source of each user's class that the study names."""

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def axes(self) -> list[str]:
        return list(self.combinations[0].axes)
