"""Pretrain on a labelled source device, adapt to unlabelled target devices, and evaluate on both."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from analysis.results.design import Cell, Method
from asc.methods.catalogue import ADAPTATIONS, Entry, adaptation_entry
from asc.schema import is_reference, omitted_at, ours_or_users
from asc.settings import (
    AdaptSettings,
    DataSettings,
    DeviceSetting,
    FrequencyNorm,
    MomentSettings,
    Normalization,
    Objective,
    Selection,
    Treatment,
)
from sweeps.recipes.base import Config, Context, DataRequest, Link
from trainables.specs import AdaptSpec, EvaluateSpec, PretrainSpec, Spec


class AdaptationConfig(Config):
    objectives: ClassVar[tuple[Objective, ...]] = (
        *("IM", "entropy", "SND"),
        *("validation_accuracy", "validation_macro_accuracy", "oracle"),
    )

    normalization: Literal[Normalization, FrequencyNorm] = "none"
    adaptation: Annotated[str, ours_or_users("none", *ADAPTATIONS)] = "none"
    setting: DeviceSetting = "independent"
    applied: Literal["throughout", "inference"] = "throughout"
    selection: Annotated[Selection, omitted_at("last")] = "last"
    data: DataSettings = DataSettings()
    moments: MomentSettings = MomentSettings()
    adapt: AdaptSettings = AdaptSettings()

    @property
    def entry(self) -> Entry | None:
        return None if self.adaptation == "none" else adaptation_entry(self.adaptation)

    @property
    def frequency_norm(self) -> FrequencyNorm:
        return self.normalization if self.normalization in ("ResNorm", "RFN") else "none"

    @property
    def treatment(self) -> Treatment:
        normalization = self.normalization if self.frequency_norm == "none" else "none"
        given = {"normalization": normalization, "setting": self.setting, **dict(self.moments)}
        return Treatment.model_validate(given).of_all_devices()

    @property
    def modules(self) -> list[str]:
        return [*super().modules, *[self.adaptation] * is_reference(self.adaptation)]

    @property
    def rule(self) -> Selection:
        return self.selection if self.entry and not self.entry.per_domain else "last"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.data.holdout and self.pretrain.needs_validation:
            raise ValueError("with data.holdout at 0, set pretrain.keep to last and pretrain.patience to none")
        if self.augment.modulation:
            raise ValueError(
                "augment.modulation needs labelled parallel clips of several devices, and adaptation pretrains on one "
                "device. It belongs to the semi-supervised recipe"
            )
        if self.entry and self.adapt.batch < self.entry.smallest_batch:
            raise ValueError(f"{self.adaptation} takes statistics of a batch, so adapt.batch must be at least 2")
        corrected = self.treatment.corrects_spectrum
        if corrected and self.moments.standardize:
            raise ValueError(
                f"moments.standardize pools the devices as recorded, and {self.normalization} changes them"
            )
        if self.entry and self.applied == "inference" and self.treatment != self.treatment.without_matching():
            if self.entry.per_domain:
                raise ValueError(
                    f"{self.adaptation} fits batch norm to the clips as they will be classified, so "
                    f"{self.normalization} cannot come after it. Set applied to throughout"
                )
            if corrected and self.rule != "last":
                raise ValueError(
                    f"selection {self.rule} predicts while it adapts, so it cannot have SC at inference only. "
                    "Set applied to throughout"
                )
        return self

    def chains(self, context: Context) -> dict[str | None, list[Link]]:
        treatment, entry, shared = self.treatment, self.entry, self._network(context)
        augment, responses = self._augment(context)
        precision = self._precision(context)
        pretraining = PretrainSpec(
            **shared, treatment=treatment.of_source(), precision=precision, pretrain=self.pretrain, augment=augment
        )
        links = [self._link(pretraining, responses)]
        selection: Selection | None = None if self.rule == "last" else self.rule
        if entry:
            adapt = self.adapt.model_copy(update={"optimizer": self.pretrain.optimizer}).only(entry.settings)
            adaptation = AdaptSpec(
                **shared,
                treatment=treatment if self.applied == "throughout" else treatment.without_matching(),
                precision="fp32" if entry.per_domain else precision,
                adaptation=self.adaptation,
                method_code=context.keys.get(self.adaptation),
                adapt=adapt,
                per_device=entry.per_domain and self.setting == "dependent",
                predict_each_epoch=treatment if context.selects else None,
            )
            links.append(self._link(adaptation))
            selection = "last" if entry.reads_test_audio else selection
        return {None: [*links, self._link(EvaluateSpec(**shared, treatment=treatment, selection=selection))]}

    def describe(self) -> Cell:
        named = self.model_dump(include=set(Method.model_fields))
        method = Method(**named, per_domain=bool(self.entry and self.entry.per_domain))
        return Cell(aliases=[], method=method, derived_columns=self._facts())

    def _link(self, spec: Spec, responses: tuple[str, int] | None = None) -> Link:
        correction = spec.treatment if spec.treatment.corrects_spectrum else None
        return Link(spec, DataRequest("devices", self.data, self.features, correction, responses))
