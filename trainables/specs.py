"""What a stage is: everything that decides its result, and nothing else."""

from collections.abc import Generator, Set
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, Field

from asc.methods.catalogue import adaptation_entry
from asc.schema import Settings, omitted_at
from asc.settings import (
    Acceleration,
    AdaptSettings,
    AugmentSettings,
    ConsistencySettings,
    FeatureSettings,
    FinetuneSettings,
    ModelSettings,
    Objective,
    Precision,
    PretrainSettings,
    Selection,
    Treatment,
)

Kind = Literal["pretrain", "adapt", "finetune", "pseudolabel", "validate", "evaluate"]
TRAININGS: tuple[Kind, ...] = ("pretrain", "adapt", "finetune")
Part = Literal["source", "target", "test", "held_out", "oracle", "pairs"]
"""Of a dataset. `held_out` is the targets' validation audio, `oracle` its labels, and `pairs` what is parallel."""

CodeKey = Annotated[str | None, omitted_at(None)]
"""Names the source of a user's module in the store."""
VALIDATION_PARTS: dict[str, tuple[Part, ...]] = dict.fromkeys(("entropy", "IM", "SND"), ("held_out",)) | {
    "oracle": ("held_out", "oracle")
}


class Headway(NamedTuple):
    epochs: dict[str, int]
    """By key, the epochs that each seed has behind it."""
    notices: Set[str] = frozenset()
    """What the user should be told, once, about how the work runs."""


Work = Generator[Headway, None, None]
"""Closing it checkpoints the seeds."""


class BaseSpec(Settings):
    version: ClassVar[int] = 1
    """Raise a kind's with any change that alters its numbers, so that stored results are not reused."""

    features: FeatureSettings
    model: ModelSettings
    model_code: CodeKey = None
    treatment: Treatment

    @property
    def epochs(self) -> int:
        return 1

    def _with_treatment(self, *parts: Part) -> tuple[Part, ...]:
        return (*parts, "pairs") if self.treatment.corrects_spectrum else parts


class PretrainSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["pretrain"] = "pretrain"
    precision: Precision
    pretrain: PretrainSettings
    augment: Annotated[AugmentSettings, omitted_at(AugmentSettings())] = AugmentSettings()
    """Its impulse responses are named by their content."""

    @property
    def reads(self) -> tuple[Part, ...]:
        if self.treatment.standardize or self.treatment.corrects_spectrum:
            return self._with_treatment("source", "target")
        return ("source", "pairs") if self.augment.modulation or self.augment.impulse_responses else ("source",)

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
    per_device: Annotated[bool, omitted_at(False)] = False
    """Whether a method that fits each domain takes each target device as one."""
    predict_each_epoch: Annotated[Treatment | None, omitted_at(None)] = None
    """Under this treatment, validation and test clips are predicted after every epoch."""

    @property
    def reads(self) -> tuple[Part, ...]:
        if self.predict_each_epoch:
            return self._with_treatment("source", "target", "test", "held_out")
        tested: list[Part] = ["test"] if adaptation_entry(self.adaptation).reads_test_audio else []
        return self._with_treatment("source", "target", *tested)

    @property
    def epochs(self) -> int:
        return 1 if adaptation_entry(self.adaptation).per_domain else self.adapt.epochs


class FinetuneSpec(BaseSpec):
    kind: Literal["finetune"] = "finetune"
    precision: Precision
    finetune: FinetuneSettings
    """Its checkpoint is named by its content."""
    method: str = "none"
    """How unlabelled clips are used. `labelled-only` goes on from a fine-tuning without them."""
    restart: bool = False
    consistency: ConsistencySettings = ConsistencySettings()

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source",) if self.method in ("none", "labelled-only") else ("source", "target")

    @property
    def epochs(self) -> int:
        return self.finetune.epochs


class PseudoLabelSpec(BaseSpec):
    kind: Literal["pseudolabel"] = "pseudolabel"
    threshold: float

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "target")


class ValidateSpec(BaseSpec):
    """Scores a search's candidate. It cannot read the test set."""

    kind: Literal["validate"] = "validate"
    objective: Objective

    @property
    def reads(self) -> tuple[Part, ...]:
        return self._with_treatment("source", "target", *VALIDATION_PARTS.get(self.objective, ()))


class EvaluateSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["evaluate"] = "evaluate"
    selection: Annotated[Selection | None, omitted_at(None)] = None
    """Chooses among the predictions that its parent stored. With none, the parent's weights predict."""

    @property
    def reads(self) -> tuple[Part, ...]:
        chosen_on = VALIDATION_PARTS.get(self.selection or "", ())
        if self.treatment.normalization == "none":
            return ("source", "test", *chosen_on)
        return self._with_treatment("source", "target", "test", *chosen_on)


Spec = Annotated[
    PretrainSpec | AdaptSpec | FinetuneSpec | PseudoLabelSpec | ValidateSpec | EvaluateSpec, Field(discriminator="kind")
]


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
    gpus: float
    """The trial's share of one GPU, or 0 on a CPU."""
    accelerations: tuple[Acceleration, ...]
    """The ways in which its steps may run, the fastest first."""
    checkpoint_seconds: float
    marker: str
    versions: dict[str, str]
    """The marker and the versions are what `node_problems` checks."""
