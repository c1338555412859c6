"""Train on the labelled clips of every device, and score each device, as in Task 1 of DCASE 2024 and 2025."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import model_validator

from analysis.results.design import Cell
from asc.normalization.treatment import Treatment
from asc.schedules import DeviceFinetuneSettings, Distillation
from asc.settings import AnyDataSettings, SupervisedDataSettings
from sweeps.recipes.base import Chains, Config, Context, DataRequest, Link
from trainables.specs import EvaluateSpec, SpecializeSpec, TeachSpec

TEACHER = "distill.teacher"
USUAL_HOLDOUT = 0.1
SHARED_TEACHERS = "All seeds of a student share the same teachers, so its claims cover those teachers alone."


class DistillSettings(Distillation):
    teacher: str | None = None
    """The name of the listed cell to learn from. With a grid, it is that cell at the same point of the grid."""


class SupervisedConfig(Config):
    data_role = "supervised"
    metric = "macro_accuracy"
    objectives = ("validation_macro_accuracy", "validation_accuracy")
    names_cells = (TEACHER,)
    defaults: ClassVar[dict[str, Any]] = {
        "model.name": "cp-mobile",
        "features.sample_rate": 32_000,
        "features.seconds": 1,
        "features.fft": 4_096,
        "features.window": "hann",
        "features.window_length": 3_072,
        "features.hop": 500,
        "features.power": 2,
        "features.bands": 256,
        "features.mel_norm": "none",
        "features.log_floor": 1e-5,
        "pretrain.optimizer": "adamw",
        "pretrain.lr": 5e-3,
        "pretrain.weight_decay": 1e-4,
        "pretrain.batch": 256,
        "pretrain.epochs": 150,
        "pretrain.schedule": "cosine",
        "pretrain.warmup_steps": 2_000,
        "pretrain.patience": None,
        "pretrain.keep": "last",
        "augment.shift": True,
        "augment.frequency_mask": True,
        "augment.mixstyle": True,
        "augment.mixstyle_probability": 0.4,
        "augment.mixstyle_alpha": 0.3,
    }

    data: SupervisedDataSettings = SupervisedDataSettings()
    finetune: DeviceFinetuneSettings = DeviceFinetuneSettings()
    distill: DistillSettings = DistillSettings()

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *([SHARED_TEACHERS] if self.distill.teacher else [])]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        self._require_no_device_statistics()
        if self.data.holdout == 0 and self.pretrain.needs_validation:
            raise ValueError("with data.holdout at 0, set pretrain.keep to last and pretrain.patience to none")
        return self

    def chains(self, context: Context) -> Chains:
        evaluation = EvaluateSpec(**self._shared_fields(), treatment=Treatment(), weights=self.weights)
        return {None: [*self._trainings(context), Link(evaluation, self._request(context))]}

    def describe(self) -> Cell:
        return self._named_by_network()

    def why_unused(self, setting: str) -> str | None:
        section, _, name = setting.partition(".")
        if section == "finetune" and name != "per_device" and not self.finetune.per_device:
            return "finetune.per_device is not true"
        if section == "distill" and name != "teacher" and not self.distill.teacher:
            return "no cell has a distill.teacher"
        if setting == "data.source" and not self._tells_devices_apart:
            return "it concerns only augment.modulation and augment.impulse_responses"
        return super().why_unused(setting)

    @property
    def _tells_devices_apart(self) -> bool:
        return any(choice.plugin_class.tells_devices_apart for choice in self.augmentations)

    def _trainings(self, context: Context) -> list[Link]:
        request, teacher = self._request(context), self.plugins.cells.get(TEACHER)
        distillation = Distillation.from_record(self.distill.model_dump()) if teacher else None
        spec, responses = self._pretraining(context, treatment=Treatment(), distill=distillation)
        teaching = teacher._teaching(context, request.data) if isinstance(teacher, SupervisedConfig) else None
        links = [Link(spec, replace(request, responses=responses), teaching)]
        if self.finetune.per_device:
            augmentations = [choice for choice in self.augmentations if not choice.plugin_class.disguises_device]
            per_device = SpecializeSpec(
                **self._shared_fields() | self._augment_fields(augmentations),
                treatment=Treatment(),
                precision=spec.precision,
                pretrain=self.finetune.over(spec.pretrain),
            )
            links.append(Link(per_device, request))
        return links

    def _teaching(self, context: Context, students_data: AnyDataSettings) -> list[Link]:
        """Returns this cell's trainings, and then its logits for a student's training clips."""
        logits = TeachSpec(**self._shared_fields(), treatment=Treatment())
        return [*self._trainings(context), Link(logits, DataRequest(self.data_role, students_data, self.features))]

    def _request(self, context: Context) -> DataRequest:
        holdout = self.data.holdout
        if holdout == "auto":
            holdout = USUAL_HOLDOUT if context.validates or self.pretrain.needs_validation else 0.0
        source = self.data.source if self._tells_devices_apart else None
        return DataRequest(
            self.data_role, self.data.model_copy(update={"holdout": holdout, "source": source}), self.features
        )
