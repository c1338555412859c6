"""What a stage is: everything that decides its result, and nothing else.

A spec is plain JSON. It names each plug-in with its settings, and a user's code and files by their content.
"""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from asc.augment.registry import AUGMENTATIONS, CUSTOM_AUGMENTATIONS
from asc.evaluation.registry import RULES
from asc.evaluation.rules import SelectionRule
from asc.methods.adaptation.registry import ADAPTATIONS
from asc.methods.semi_supervised.registry import SEMI_SUPERVISED
from asc.models.building import Blueprint
from asc.normalization.treatment import Treatment
from asc.plugins import Choice, Values
from asc.schedules import Distillation, FinetuneSettings, PretrainSettings
from asc.schema import OmittedAt, Settings
from asc.settings import FeatureSettings, Precision, Schedule, WeightFormat

if TYPE_CHECKING:
    from asc.augment.base import AugmentationSettings
    from asc.methods.adaptation.base import AdaptationMethod
    from asc.methods.semi_supervised.base import SemiSupervisedMethod

Kind = Literal["pretrain", "adapt", "finetune", "specialize", "pseudolabel", "teach", "validate", "evaluate"]
TRAININGS: tuple[Kind, ...] = ("pretrain", "adapt", "finetune", "specialize")
Part = Literal["source", "target", "test", "held_out", "oracle", "target_labels", "pairs", "devices"]
"""A part of a dataset. `held_out` is the targets' validation audio and `oracle` its labels. `pairs` says which clips
are parallel, and `devices` which device each labelled clip is of."""
CodeKey = Annotated[str | None, OmittedAt(None)]
"""The key of the source of a user's class, or None for a class of ours."""
OptionalValues = Annotated[Values, OmittedAt({}), Field(default_factory=dict)]
LAST_EPOCH, WITHOUT_UNLABELLED = "last", "labelled-only"


class BaseSpec(Settings):
    version: ClassVar[int] = 1
    """Raise a kind's version with any change to its numbers, so that stored results are not reused."""

    features: FeatureSettings
    model: Values
    model_code: CodeKey = None
    treatment: Treatment

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(self.model, self.model_code)

    @property
    def choices(self) -> list[Choice[Any]]:
        """Every plug-in that the stage runs."""
        return [self.blueprint.network, self.blueprint.norm, self.treatment.choice]

    @property
    def users_choices(self) -> list[Choice[Any]]:
        return [choice for choice in self.choices if choice.code]

    @property
    def checkpoint(self) -> str | None:
        """The key of the user's weights that the stage starts from, if it does."""
        return None

    @property
    def starts_from(self) -> Kind | None:
        """The kind of the earlier training whose weights this one starts from, if the cell has such a one."""
        return None

    @property
    def schedule(self) -> Schedule | None:
        """Its batch and its epochs. It is None if the stage makes just one pass."""
        return None

    @property
    def epochs(self) -> int:
        return schedule.epochs if (schedule := self.schedule) else 1

    @property
    def unlabelled_batch(self) -> int:
        """The unlabelled clips that one step takes beside its labelled ones."""
        return 0

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        """Returns the spec for a trial in which nothing stops early, warms up or is rejected."""
        return self

    def _parts_of_source(self) -> tuple[Part, ...]:
        """Returns the parts that decide how the source clips look after the treatment."""
        if self.treatment.standardize or self.treatment.corrects_spectrum:
            return self._with_treatment("source", "target")
        return ("source",)

    def _with_treatment(self, *parts: Part) -> tuple[Part, ...]:
        return (*parts, "pairs") if self.treatment.corrects_spectrum else parts


class LabelledSpec(BaseSpec):
    """A training on the labelled clips, with any augmentations."""

    precision: Precision
    pretrain: PretrainSettings
    augment: OptionalValues
    """The settings of the augmentations that are on. `custom` names a user's."""
    augment_code: CodeKey = None

    @property
    def augmentations(self) -> "list[Choice[AugmentationSettings]]":
        """Its augmentations, in the order in which they act."""
        chosen = [Choice(AUGMENTATIONS, name, self.augment) for name in AUGMENTATIONS.bundled if self.augment.get(name)]
        if self.augment_code:
            chosen.append(Choice(CUSTOM_AUGMENTATIONS, self.augment["custom"], self.augment, self.augment_code))
        return chosen

    @property
    def choices(self) -> list[Choice[Any]]:
        return [*super().choices, *self.augmentations]

    @property
    def reads(self) -> tuple[Part, ...]:
        parts = self._parts_of_source()
        by_device = any(choice.plugin_class.tells_devices_apart for choice in self.augmentations)
        return ("source", "pairs") if parts == ("source",) and by_device else parts

    @property
    def checkpoint(self) -> str | None:
        return self.pretrain.checkpoint

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.pretrain.batch, self.pretrain.epochs)

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        return self.model_copy(update={"pretrain": self.pretrain.shortened(epochs, batch)})


class PretrainSpec(LabelledSpec):
    version: ClassVar[int] = 1
    kind: Literal["pretrain"] = "pretrain"
    distill: Annotated[Distillation | None, OmittedAt(None)] = None

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        # A trial has no teachers to wait for, and their logits cost a step nothing.
        return super().shortened(epochs, batch).model_copy(update={"distill": None})


class SpecializeSpec(LabelledSpec):
    """Fine-tunes a copy of the network on each device's clips."""

    kind: Literal["specialize"] = "specialize"

    @property
    def reads(self) -> tuple[Part, ...]:
        return *super().reads, "devices"

    @property
    def starts_from(self) -> Kind:
        return "pretrain"


class TeachSpec(BaseSpec):
    """Stores a network's logits for the labelled training clips, for its students."""

    kind: Literal["teach"] = "teach"

    @property
    def reads(self) -> tuple[Part, ...]:
        return "source", "devices"


class AdaptSpec(BaseSpec):
    version: ClassVar[int] = 1
    kind: Literal["adapt"] = "adapt"
    precision: Precision
    adaptation: str
    method_code: CodeKey = None
    adapt: Values
    per_device: Annotated[bool, OmittedAt(False)] = False
    """Whether a method that fits each domain takes each target device as one."""
    predict_each_epoch: Annotated[Treatment | None, OmittedAt(None)] = None
    """Under this treatment, validation and test clips are predicted after every epoch."""
    on_validation: Annotated[bool, OmittedAt(False)] = False
    """Whether the validation clips take the test clips' place, for a method that learns from what it predicts."""

    @property
    def method(self) -> "Choice[AdaptationMethod]":
        return Choice(ADAPTATIONS, self.adaptation, self.adapt, self.method_code)

    @property
    def choices(self) -> list[Choice[Any]]:
        predicting = [self.predict_each_epoch.choice] if self.predict_each_epoch else []
        return [*super().choices, *predicting, self.method]

    @property
    def reads(self) -> tuple[Part, ...]:
        method = self.method.plugin_class
        parts: tuple[Part, ...] = (
            ("source", "target", "target_labels") if method.reads_target_labels else ("source", "target")
        )
        if self.predict_each_epoch:
            return self._with_treatment(*parts, "test", "held_out")
        if method.reads_test_audio:
            return self._with_treatment(*parts, "held_out" if self.on_validation else "test")
        if method.reads_target:
            return self._with_treatment(*parts)
        return self._parts_of_source()

    @property
    def starts_from(self) -> Kind:
        return "pretrain"

    @property
    def schedule(self) -> Schedule | None:
        return self.method.plugin.schedule()

    @property
    def unlabelled_batch(self) -> int:
        return schedule.batch if (schedule := self.schedule) and self.method.plugin_class.reads_target else 0

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        if not (schedule := self.schedule):
            return self
        changes = self.method.plugin.shortened(Schedule(batch or schedule.batch, epochs))
        return self.model_copy(update={"adapt": self.adapt | changes})


class FinetuneSpec(BaseSpec):
    kind: Literal["finetune"] = "finetune"
    precision: Precision
    finetune: FinetuneSettings
    method: str = "none"
    """How unlabelled clips are used. `labelled-only` goes on from a fine-tuning without them."""
    method_code: CodeKey = None
    restart: bool = False
    consistency: Values = Field(default_factory=dict)
    """The method's settings."""

    @property
    def semi_supervised(self) -> "Choice[SemiSupervisedMethod] | None":
        if self.method in ("none", WITHOUT_UNLABELLED):
            return None
        return Choice(SEMI_SUPERVISED, self.method, self.consistency, self.method_code)

    @property
    def choices(self) -> list[Choice[Any]]:
        return [*super().choices, *filter(None, [self.semi_supervised])]

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "target") if self.semi_supervised else ("source",)

    @property
    def checkpoint(self) -> str | None:
        return self.finetune.checkpoint

    @property
    def starts_from(self) -> Kind:
        """A training either goes on from the last fine-tuned network, or puts a new head on pretrained weights."""
        return "finetune" if self.method != "none" and not self.restart else "pretrain"

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.finetune.batch, self.finetune.epochs)

    @property
    def unlabelled_batch(self) -> int:
        return method.plugin.unlabelled_batch(self.finetune.batch) if (method := self.semi_supervised) else 0

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        changes = method.plugin.shortened() if batch and (method := self.semi_supervised) else {}
        finetune = self.finetune.shortened(epochs, batch)
        return self.model_copy(update={"finetune": finetune, "consistency": self.consistency | changes})


class PseudoLabelSpec(BaseSpec):
    kind: Literal["pseudolabel"] = "pseudolabel"
    threshold: float

    @property
    def reads(self) -> tuple[Part, ...]:
        return ("source", "target")

    def shortened(self, epochs: int, batch: int | None = None) -> Self:
        return self.model_copy(update={"threshold": 0.0})


class ScoringSpec(BaseSpec):
    """A stage that may score a model on validation clips, by a selection rule."""

    rule_settings: OptionalValues
    rule_code: CodeKey = None
    weights: WeightFormat = "fp32"

    @property
    def rule(self) -> Choice[SelectionRule] | None:
        raise NotImplementedError

    @property
    def choices(self) -> list[Choice[Any]]:
        return [*super().choices, *filter(None, [self.rule])]

    def _parts_of_rule(self) -> tuple[Part, ...]:
        if not self.rule or not self.rule.plugin_class.on_target:
            return ()
        return ("held_out", "oracle") if self.rule.plugin_class.reads_labels else ("held_out",)


class ValidateSpec(ScoringSpec):
    """Scores a search's candidate. It cannot read the test set."""

    kind: Literal["validate"] = "validate"
    objective: str
    stored: Annotated[bool, OmittedAt(False)] = False
    """Whether it scores the predictions that its parent stored, and not the parent's weights."""

    @property
    def rule(self) -> Choice[SelectionRule]:
        return Choice(RULES, self.objective, self.rule_settings, self.rule_code)

    @property
    def reads(self) -> tuple[Part, ...]:
        return self._with_treatment("source", "target", *self._parts_of_rule())


class EvaluateSpec(ScoringSpec):
    version: ClassVar[int] = 1
    kind: Literal["evaluate"] = "evaluate"
    selection: Annotated[str | None, OmittedAt(None)] = None
    """The rule that chooses among the predictions that the parent stored. With None, the parent's weights predict."""

    @property
    def rule(self) -> Choice[SelectionRule] | None:
        if self.selection is None or self.selection == LAST_EPOCH:
            return None
        return Choice(RULES, self.selection, self.rule_settings, self.rule_code)

    @property
    def reads(self) -> tuple[Part, ...]:
        if self.treatment.normalization == "none":
            return ("source", "test", *self._parts_of_rule())
        return self._with_treatment("source", "target", "test", *self._parts_of_rule())


Spec = Annotated[
    PretrainSpec
    | AdaptSpec
    | FinetuneSpec
    | SpecializeSpec
    | PseudoLabelSpec
    | TeachSpec
    | ValidateSpec
    | EvaluateSpec,
    Field(discriminator="kind"),
]
