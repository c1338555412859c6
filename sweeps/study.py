"""The schema of a study."""

import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from analysis.design import Comparison
from asc.schema import Count, Positive, Settings, folded
from asc.settings import Acceleration, SyntheticSettings
from sweeps.recipes.adaptation import AdaptationConfig
from sweeps.recipes.base import Config
from sweeps.recipes.semi_supervised import SemiSupervisedConfig

if TYPE_CHECKING:
    from sweeps.search.space import Search
    from sweeps.uploads import Uploads

# Each seed of a pack needs its own stream, and torch has 32 per GPU.
MAX_PACK = 32
RECIPES: dict[str, type[Config]] = {"adaptation": AdaptationConfig, "semi-supervised": SemiSupervisedConfig}


def _named_ways(given: object) -> object:
    ways = given if isinstance(given, list | tuple) else [given]
    return [folded(str(way)) for way in ways]


Accelerations = Annotated[tuple[Acceleration, ...], Field(min_length=1), BeforeValidator(_named_ways)]


class Resources(Settings):
    """What one Tune trial asks for."""

    cpus: Count = 1
    gpus: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = "auto"
    pack: Literal["auto"] | Annotated[int, Field(ge=1, le=MAX_PACK)] = "auto"
    acceleration: Literal["auto"] | Accelerations = "auto"
    checkpoint_seconds: Annotated[float, Field(ge=1)] = 120
    stall_minutes: Positive = 15


class Declared(Settings):
    name: str
    cells: Annotated[dict[str, str], Field(min_length=1)]
    against: Annotated[dict[str, str], Field(min_length=1)]
    margin: Annotated[float, Field(gt=0)] | None = None


class Header(Settings):
    """What holds for the whole study, and so cannot be an axis."""

    # macOS writes an accented letter as two characters.
    name: Annotated[str, AfterValidator(lambda name: unicodedata.normalize("NFC", name))]
    recipe: Literal["adaptation", "semi-supervised"] = "adaptation"
    synthetic: SyntheticSettings | None = None
    resources: Resources = Resources()
    baseline: dict[str, str] = Field(default_factory=dict)
    comparisons: tuple[Declared, ...] = ()


@dataclass(frozen=True)
class Combination:
    axes: dict[str, str]
    config: Config
    name: str | None = None
    hidden: tuple[str, ...] = ()
    """The axes that its label leaves out: those that its name stands for, or that only other listed cells set."""
    marks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    header: Header
    seeds: list[int]
    combinations: list[Combination]
    """The listed cells times the full product of the axes, in grid order."""
    baseline: dict[str, str]
    comparisons: list[Comparison]
    uploads: "Uploads"
    listed: bool = False
    search: "Search | None" = None

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def axes(self) -> list[str]:
        return list(self.combinations[0].axes)
