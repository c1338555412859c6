"""The settings that hold for a whole study."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from asc.errors import InputError
from asc.schema import Count, Positive, Settings, folded
from asc.settings import MAX_SPLITS, Acceleration, Names, SyntheticSettings
from sweeps.recipes.registry import RECIPES

# Each seed of a pack needs its own stream, and torch has 32 per GPU.
MAX_PACK = 32


def _named_ways(given: object) -> object:
    ways = given if isinstance(given, list | tuple) else [given]
    return [folded(str(way)) for way in ways]


def _recipe_name(given: str) -> str:
    if name := {folded(name): name for name in RECIPES}.get(folded(given)):
        return name
    raise ValueError(f"recipe cannot be {given!r}: it should be {' or '.join(RECIPES)}")


Limit = Positive | None
SplitCount = Annotated[int, Field(ge=2, le=MAX_SPLITS)] | None
Accelerations = Annotated[tuple[Acceleration, ...], Field(min_length=1), BeforeValidator(_named_ways)]


class Resources(Settings):
    """What one Tune trial asks for."""

    cpus: Count = 1
    gpus: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = "auto"
    pack: Literal["auto"] | Annotated[int, Field(ge=1, le=MAX_PACK)] = "auto"
    acceleration: Literal["auto"] | Accelerations = "auto"
    checkpoint_seconds: Annotated[float, Field(ge=1)] = 120
    stall_minutes: Positive = 15

    def accelerations(self, on_gpu: bool) -> tuple[Acceleration, ...]:
        """Returns the ways in which a step may run, the fastest first."""
        if self.acceleration == "auto":
            # On a CPU, compiled code is slower than torch's own kernels.
            return get_args(Acceleration) if on_gpu else ("eager",)
        ways = tuple(way for way in get_args(Acceleration) if way in self.acceleration)
        if "captured" in ways and not on_gpu:
            raise InputError("resources.acceleration names captured, which needs a GPU, and this run has none.")
        return ways


class Limits(Settings):
    """The most that a network may cost to classify one clip."""

    parameters: Limit = None
    bytes: Limit = None
    macs: Limit = None

    def exceeded_by(self, cost: Mapping[str, Any]) -> list[str]:
        """Describes each limit that this cost is beyond."""
        return [
            f"{cost[name]:,} {name}, where limits.{name} is {most:,.0f}"
            for name, most in self
            if most and cost[name] > most
        ]


class Splits(Settings):
    """The splits that every cell runs on. The report averages over them."""

    repeats: SplitCount = None
    folds: SplitCount = None
    leave_out: Literal["device", "city"] | None = None


class Declared(Settings):
    name: str
    cells: Annotated[dict[str, str], Field(min_length=1)]
    against: Annotated[dict[str, str], Field(min_length=1)]
    margin: Annotated[float, Field(gt=0)] | None = None


class Header(Settings):
    """What holds for the whole study, and so cannot be an axis."""

    # macOS writes an accented letter as two characters.
    name: Annotated[str, AfterValidator(lambda name: unicodedata.normalize("NFC", name))]
    recipe: Annotated[str, AfterValidator(_recipe_name)] = "adaptation"
    synthetic: SyntheticSettings | None = None
    resources: Resources = Resources()
    limits: Limits | None = None
    splits: Splits | None = None
    average: Names | None = None
    baseline: dict[str, str] = Field(default_factory=dict)
    comparisons: tuple[Declared, ...] = ()
