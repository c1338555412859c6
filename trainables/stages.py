"""What a stage is: everything that decides its result, and nothing else."""

from collections.abc import Generator
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field

from asc.settings import AdaptSettings, FeatureSettings, ModelSettings, Precision, PretrainSettings, Settings, Treatment

Kind = Literal["pretrain", "adapt", "evaluate"]
Work = Generator[dict[str, int], None, None]
"""Yields the epochs that each seed has behind it. Closing it checkpoints the seeds."""
Part = Literal["source", "target", "test"]

CodeKey = Annotated[str | None, Field(exclude_if=lambda key: key is None)]
"""Names the source of a user's module in the store."""


class BaseSpec(Settings):
    version: ClassVar[int]
    """Raise it with any change that alters this kind of stage's numbers, so that stored results are not reused."""

    features: FeatureSettings
    model: ModelSettings
    model_code: CodeKey = None
    treatment: Treatment


class PretrainSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["pretrain"] = "pretrain"
    precision: Precision
    pretrain: PretrainSettings

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "target") if self.treatment.standardize else ("source",)

    @property
    def epochs(self) -> int:
        return self.pretrain.epochs


class AdaptSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["adapt"] = "adapt"
    precision: Precision
    adaptation: str
    method_code: CodeKey = None
    adapt: AdaptSettings

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "target")

    @property
    def epochs(self) -> int:
        return self.adapt.epochs


class EvaluateSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["evaluate"] = "evaluate"

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "test") if self.treatment.normalization == "none" else ("source", "target", "test")

    @property
    def epochs(self) -> int:
        return 1


Spec = Annotated[PretrainSpec | AdaptSpec | EvaluateSpec, Field(discriminator="kind")]


class Member(BaseModel):
    """One seed of a spec."""

    key: str
    seed: int
    parent: str | None


class Pack(BaseModel):
    """The work of one Tune trial."""

    store: str
    dataset: str
    spec: Spec
    members: list[Member]
    threads: int
    gpu: bool
    checkpoint_seconds: float
    marker: str
    versions: dict[str, str]
    """The marker and the versions are what `node_problems` checks."""
