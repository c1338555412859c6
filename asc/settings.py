"""Every setting of the science, with the paper's values as defaults. Imports no torch, so planning is quick."""

import math
import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator
from pydantic_core import PydanticCustomError

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Device = Annotated[str, BeforeValidator(lambda name: str(name).strip().casefold())]
Normalization = Literal["none", "MN", "MVN", "MM", "MVM", "MNVM"]
DeviceSetting = Literal["independent", "dependent"]
Precision = Literal["fp32", "bf16"]

NULL_WORDS = ("", "~", "null", "none")


def is_reference(name: str) -> bool:
    """Whether a model or method is the user's own, named `module:Class`."""
    return ":" in name


def ours_or_users(*names: str) -> AfterValidator:
    def check(given: str) -> str:
        known = {name.casefold(): name for name in names} | (
            dict.fromkeys(NULL_WORDS, "none") if "none" in names else {}
        )
        if given.casefold() not in known and not re.fullmatch(r"\w+(\.\w+)*:\w+", given):
            raise PydanticCustomError("name", f"it should be {', '.join(names)} or your own module:Class")
        return known.get(given.casefold(), given)

    return AfterValidator(check)


def _typed(value: Any) -> Any:
    """A user's option has no schema, so text that reads as a number, a truth value or null becomes one."""
    if not isinstance(value, str):
        return [_typed(item) for item in value] if isinstance(value, list) else value
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value) if math.isfinite(kind(value)) else value
    return {"true": True, "false": False, "null": None, "none": None}.get(value.casefold(), value)


# Left out of keys while empty.
Options = Annotated[dict[str, Annotated[JsonValue, BeforeValidator(_typed)]], Field(exclude_if=lambda given: not given)]


@cache
def _spellings(annotation: Any) -> dict[str, Any]:
    """The words that a field of this type accepts in any letter case, and the value that each stands for."""
    if annotation is type(None):
        return dict.fromkeys(NULL_WORDS)
    if get_origin(annotation) is Literal:
        words = {word.casefold(): word for word in get_args(annotation)}
        return dict.fromkeys(NULL_WORDS, "none") | words if "none" in words else words
    return {word: value for part in get_args(annotation) for word, value in _spellings(part).items()}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        respelled = dict(given)
        for name, value in given.items():
            if name in cls.model_fields and isinstance(value, str):
                annotation: Any = cls.model_fields[name].annotation
                respelled[name] = _spellings(annotation).get(value.strip().casefold(), value)
        return respelled


class SyntheticSettings(Settings):
    """The size of a generated corpus, in clips per class."""

    classes: Annotated[int, Field(ge=2, le=50)] = 5
    source_clips: Annotated[int, Field(ge=1, le=10_000)] = 32
    target_clips: Annotated[int, Field(ge=1, le=10_000)] = 10
    test_clips: Annotated[int, Field(ge=1, le=10_000)] = 12


class DataSettings(Settings):
    source: Device | None = None
    targets: Annotated[tuple[Device, ...], Field(min_length=1)] | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    keep_parallel: Literal["auto"] | bool = "auto"
    split_seed: int = 0


class FeatureSettings(Settings):
    sample_rate: Annotated[int, Field(ge=1_000, le=384_000)] = 44_100
    seconds: Annotated[float, Field(gt=0, le=600)] = 10.0
    fft: Annotated[int, Field(ge=16, le=65_536)] = 2_048
    hop: Count = 1_024
    window: Literal["hamming", "hann"] = "hamming"
    padding: Literal["reflect", "constant"] = "reflect"
    power: Positive = 1.0
    bands: Count = 64
    mel_scale: Literal["htk", "slaney"] = "htk"

    @property
    def samples(self) -> int:
        return round(self.seconds * self.sample_rate)

    @property
    def frames(self) -> int:
        return 1 + (self.samples - self.fft % 2) // self.hop

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.samples < self.fft:
            raise ValueError(f"features.seconds gives {self.samples} samples, fewer than features.fft ({self.fft})")
        if self.bands > self.fft // 2:
            raise ValueError(f"features.bands ({self.bands}) exceeds half of features.fft ({self.fft})")
        return self


class MomentSettings(Settings):
    deviation: Literal["average", "pooled"] = "average"
    standardize: bool = False


class Treatment(MomentSettings):
    """What is done to each device's features. Its methods reset whatever has no effect, so equal work is equal."""

    normalization: Normalization = "none"
    setting: DeviceSetting = "independent"

    def of_source(self) -> "Treatment":
        shared: dict[Normalization, Normalization] = {"MM": "none", "MVM": "none", "MNVM": "MN"}
        return Treatment(normalization=shared.get(self.normalization, self.normalization), standardize=self.standardize)

    def of_all_devices(self) -> "Treatment":
        scales = self.normalization in ("MVN", "MVM", "MNVM")
        return self.model_copy(
            update={
                "setting": self.setting if self.normalization != "none" else "independent",
                "deviation": self.deviation if scales else "average",
            }
        )

    def without_matching(self) -> "Treatment":
        return self.model_copy(update={"normalization": self.of_source().normalization}).of_all_devices()


class ModelSettings(Settings):
    name: Annotated[str, ours_or_users("kaggle")] = "kaggle"
    width: Annotated[float, Field(gt=0, le=16)] = 1.0
    hidden: Annotated[int, Field(ge=1, le=16_384)] = 256
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    pool: Count = 3
    options: Options = {}

    def in_use(self) -> "ModelSettings":
        """A user's network sees only its options, and ours has none."""
        if is_reference(self.name):
            return ModelSettings(name=self.name).model_copy(update={"options": self.options})
        return self.model_copy(update={"options": {}})


class PretrainSettings(Settings):
    optimizer: Literal["adam", "rmsprop"] = "adam"
    lr: Positive = 5e-5
    batch: Annotated[int, Field(ge=2)] = 16
    epochs: Count = 500
    patience: Count | None = 21
    keep: Literal["best", "last"] = "best"

    @property
    def needs_validation(self) -> bool:
        return self.patience is not None or self.keep == "best"


class AdaptSettings(Settings):
    lr: Positive = 5e-5
    batch: Count = 16
    epochs: Count = 300
    warmup: Annotated[int, Field(ge=0)] = 115
    critic_steps: Count = 4
    critic_hidden: Annotated[int, Field(ge=1, le=16_384)] = 256
    clip: Positive = 0.01
    source_weight: Annotated[float, Field(ge=0)] = 1.0
    options: Options = {}

    def in_use(self, adaptation: str) -> "AdaptSettings":
        """A user's method has no critic, and ours have no options."""
        if is_reference(adaptation):
            return AdaptSettings().model_copy(update=self.model_dump(include={"lr", "batch", "epochs", "options"}))
        return self.model_copy(update={"options": {}})
