"""What the recipes share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from analysis.results.design import Cell
from asc.data.corpus import Role
from asc.digest import digest
from asc.errors import InputError
from asc.models.shapes import receptive_facts, smallest_input
from asc.schema import Settings, is_reference
from asc.settings import (
    AugmentSettings,
    DataSettings,
    FeatureSettings,
    FrequencyNorm,
    ModelSettings,
    Objective,
    Precision,
    PretrainSettings,
    SceneDataSettings,
    Treatment,
)
from trainables.specs import Spec


@dataclass(frozen=True)
class DataRequest:
    """One dataset: a corpus, its split, and the variant of its features."""

    role: Role
    data: DataSettings | SceneDataSettings
    features: FeatureSettings
    correction: Treatment | None = None
    responses: tuple[str, int] | None = None
    """The key of a folder of impulse responses, and the copies of each clip."""

    @cached_property
    def id(self) -> str:
        variant = [self.role, self.correction and self.correction.model_dump(), self.responses]
        given = [] if variant == ["devices", None, None] else variant
        return digest(self.data.model_dump(mode="json"), self.features.model_dump(mode="json"), *given)


@dataclass(frozen=True)
class Link:
    spec: Spec
    data: DataRequest


@dataclass(frozen=True)
class Context:
    """What a cell's stages depend on beyond its own settings."""

    auto_precision: Precision
    keys: Mapping[str, str]
    """Of the content of each module, folder and checkpoint that the study names."""
    selects: bool = False
    """Whether some cell chooses among the epochs of this cell's training."""


class Config(Settings):
    """The settings of one cell. Any of them can be an axis of the grid."""

    defaults: ClassVar[dict[str, Any]] = {}
    """By dotted name, where the recipe's differ from those of a section."""
    metric: ClassVar[str] = "accuracy"
    objectives: ClassVar[tuple[Objective, ...]]
    """What a search may maximise, the default first."""

    precision: Literal["auto", "fp32", "bf16"] = "auto"
    features: FeatureSettings = FeatureSettings()
    model: ModelSettings = ModelSettings()
    pretrain: PretrainSettings = PretrainSettings()
    augment: AugmentSettings = AugmentSettings()

    @abstractmethod
    def chains(self, context: Context) -> dict[str | None, list[Link]]:
        """By phase, the stages from the first training to the evaluation."""

    @abstractmethod
    def describe(self) -> Cell:
        """All of a cell but its aliases."""

    @property
    @abstractmethod
    def frequency_norm(self) -> FrequencyNorm: ...

    @property
    def modules(self) -> list[str]:
        """The user's classes that it names."""
        return [self.model.name] * is_reference(self.model.name)

    @property
    def files(self) -> dict[str, str]:
        """The user's files that it reads, by setting."""
        return {"augment.impulse_responses": folder} if (folder := self.augment.impulse_responses) else {}

    @property
    def rule(self) -> str:
        """How an epoch is chosen once its training has ended."""
        return "last"

    @property
    def notes(self) -> list[str]:
        """What every table of its study must say."""
        return []

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        self._check_input("features", self.features)
        if self.frequency_norm != "none" and is_reference(self.model.name):
            raise ValueError(
                f"normalization {self.frequency_norm} sits after each stage of a network, and the stages of "
                f"{self.model.name} are not known. Put it into the network itself"
            )
        return self

    def _check_input(self, section: str, features: FeatureSettings) -> None:
        if problem := features.size_problem():
            raise InputError(f"{section}: {problem}")
        bands, frames = smallest_input(self.model)
        if features.bands < bands:
            raise InputError(f"features.bands is {features.bands}, but the network needs at least {bands}")
        if features.frames < frames:
            raise InputError(
                f"{section}.seconds ({features.seconds:g}) gives {features.frames} frames, but the network needs at "
                f"least {frames}. Lengthen the clips, or set {section}.hop to "
                f"{max(1, (features.samples - 1) // max(1, frames - 1 + features.drop_last_frame))} or less"
            )

    def _precision(self, context: Context) -> Precision:
        return context.auto_precision if self.precision == "auto" else self.precision

    def _network(self, context: Context) -> dict[str, Any]:
        """The fields that every spec has, but for its treatment."""
        model = self.model.in_use(self.frequency_norm)
        return {"features": self.features, "model": model, "model_code": context.keys.get(model.name)}

    def _augment(self, context: Context) -> tuple[AugmentSettings, tuple[str, int] | None]:
        """As a spec has it, and the convolved copies that it needs."""
        augment = self.augment.in_use()
        if not augment.impulse_responses:
            return augment, None
        key = context.keys[augment.impulse_responses]
        return augment.model_copy(update={"impulse_responses": key}), (key, augment.impulse_copies)

    def _facts(self) -> dict[str, str]:
        return receptive_facts(self.model, self.features)
