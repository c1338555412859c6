"""Pretrain on a labelled source device, adapt to unlabelled target devices, and evaluate on both."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from analysis.results.design import Cell, Method
from asc.evaluation.registry import RULES
from asc.evaluation.rules import SelectionRule
from asc.methods.adaptation.registry import ADAPTATIONS
from asc.normalization.treatment import MomentSettings, Treatment
from asc.plugins import Choice
from asc.schema import DERIVED
from asc.settings import DataSettings, DeviceSetting
from sweeps.recipes.base import Chains, Config, Context, DataRequest, Link, Slot
from trainables.specs import LAST_EPOCH, AdaptSpec, EvaluateSpec, Spec

if TYPE_CHECKING:
    from asc.methods.adaptation.base import AdaptationMethod

ADAPTATION = Slot("adaptation", ADAPTATIONS, "none", "The method that adapts the pretrained network.", off="none")
SELECTION = Slot("selection", RULES, LAST_EPOCH, "The rule that chooses an adaptation's epoch.", off=LAST_EPOCH)


class AdaptationConfig(Config):
    slots = (*Config.slots, ADAPTATION, SELECTION)
    data_role = "devices"
    objectives = ("IM", "entropy", "SND", "validation_accuracy", "validation_macro_accuracy", "oracle")

    setting: DeviceSetting = "independent"
    """`dependent` gives each target device its own statistics."""
    applied: Literal["throughout", "inference"] = "throughout"
    """`inference` adapts without moment matching, and matches only at test time."""
    data: DataSettings = DataSettings()
    moments: MomentSettings = MomentSettings()

    @property
    def method(self) -> "Choice[AdaptationMethod] | None":
        return self.plugins.choices.get(ADAPTATION.setting)

    @property
    def per_domain(self) -> bool:
        return self.method is not None and self.method.plugin_class.per_domain

    @property
    def rule(self) -> Choice[SelectionRule] | None:
        """The rule that chooses an epoch, if the cell has one and has epochs to choose from."""
        has_epochs = self.method and self.method.plugin.schedule()
        return self.plugins.choices.get(SELECTION.setting) if has_epochs else None

    @property
    def selects(self) -> bool:
        return self.rule is not None

    @property
    def is_upper_bound(self) -> bool:
        return self.method is not None and self.method.plugin_class.reads_target_labels

    @property
    def treatment(self) -> Treatment:
        given: dict[str, Any] = {"setting": self.setting, **dict(self.moments)}
        if not self.layer_norm:
            name, values, code = self.normalization.name, self.normalization.values, self.normalization.code
            given |= {"normalization": name, "normalization_settings": values, "normalization_code": code}
        return Treatment(**given).of_all_devices()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.data.holdout and self.pretrain.needs_validation:
            raise ValueError("with data.holdout at 0, set pretrain.keep to last and pretrain.patience to none")
        for augmentation in self.augmentations:
            if augmentation.plugin_class.needs_parallel_clips:
                raise ValueError(
                    f"augment.{augmentation.name} needs labelled parallel clips of several devices, and adaptation "
                    "pretrains on one device. It belongs to the semi-supervised recipe"
                )
        treatment, normalization = self.treatment, self.normalization.name
        if treatment.corrects_spectrum and self.moments.standardize:
            raise ValueError(f"moments.standardize pools the devices as recorded, and {normalization} changes them")
        if self.method and self.applied == "inference" and treatment != treatment.without_matching():
            if self.per_domain:
                raise ValueError(
                    f"{self.method.name} fits batch norm to the clips as they will be classified, so "
                    f"{normalization} cannot come after it. Set applied to throughout"
                )
            if treatment.corrects_spectrum and self.rule:
                raise ValueError(
                    f"selection {self.rule.name} predicts while it adapts, so it cannot have {normalization} at "
                    "inference only. Set applied to throughout"
                )
        return self

    def chains(self, context: Context) -> Chains:
        treatment, method, rule = self.treatment, self.method, self.rule
        links = [self._link(*self._pretraining(context, treatment=treatment.of_source()))]
        scoring: dict[str, Any] = {}
        if method:
            links.append(self._link(self._adaptation(method, context)))
            if self._predicts_as_it_adapts:
                scoring = {"selection": LAST_EPOCH}
        if rule:
            scoring = {"selection": rule.name, "rule_settings": rule.values, "rule_code": rule.code}
        return {
            None: [
                *links,
                self._link(
                    EvaluateSpec(**self._shared_fields(), treatment=treatment, **scoring or {"weights": self.weights})
                ),
            ]
        }

    def describe(self) -> Cell:
        normalization = self.normalization.plugin_class
        method = Method(
            normalization=self.normalization.name,
            adaptation=self.plugins.values[ADAPTATION.setting],
            setting=self.setting,
            applied=self.applied,
            per_domain=self.per_domain,
        ).with_normalization(normalization.uses_statistics, normalization.on_source)
        return Cell(aliases=[], method=method, derived_columns=self._derived_columns())

    def why_unused(self, setting: str) -> str | None:
        treatment = self.treatment
        if setting == "setting" and self.setting == "dependent" and not (treatment.uses_statistics or self.per_domain):
            return "nothing takes statistics of the target devices"
        matches_late = self.method and self.normalization.plugin_class.on_source
        if setting == "applied" and self.applied == "inference" and not matches_late:
            return "it concerns only an adaptation together with moment matching or SC"
        if setting.partition(".")[0] in ("selection", "select") and SELECTION.setting in self.plugins.choices:
            return None if self.rule else "there is no adaptation with epochs to choose from"
        if setting == "weights" and self.weights != "fp32" and (self.rule or self._predicts_as_it_adapts):
            return "the predictions are made during the adaptation"
        return super().why_unused(setting)

    @property
    def _predicts_as_it_adapts(self) -> bool:
        return self.method is not None and self.method.plugin_class.reads_test_audio

    def as_control(self) -> Self | None:
        if not self.method or not (name := self.method.plugin_class.control):
            return None
        values = ADAPTATIONS.load(name).from_record(self.method.values).model_dump(mode="json")
        choices = {**self.plugins.choices, ADAPTATION.setting: Choice(ADAPTATIONS, name, values)}
        return self.model_copy(update={"plugins": replace(self.plugins, choices=choices)})

    def _adaptation(self, method: "Choice[AdaptationMethod]", context: Context) -> AdaptSpec:
        treatment, plugin, values = self.treatment, method.plugin_class, dict(method.values)
        pretrain = self.pretrain.in_effect(None)
        for name in ("optimizer", "weight_decay", "momentum"):
            if name in plugin.model_fields and DERIVED in plugin.model_fields[name].metadata:
                values[name] = getattr(pretrain, name)
        while_adapting = treatment if self.applied == "throughout" else treatment.without_matching()
        return AdaptSpec(
            **self._shared_fields(),
            treatment=while_adapting if plugin.reads_target or context.selects else treatment.of_source(),
            precision=plugin.precision or self._precision(context),
            adaptation=method.name,
            method_code=method.code,
            adapt=values,
            per_device=plugin.per_domain and self.setting == "dependent",
            predict_each_epoch=treatment if context.selects else None,
        )

    def _link(self, spec: Spec, responses: tuple[str, int] | None = None) -> Link:
        correction = spec.treatment if spec.treatment.corrects_spectrum else None
        labelled = isinstance(spec, AdaptSpec) and spec.method.plugin_class.reads_target_labels
        return Link(spec, DataRequest(self.data_role, self.data, self.features, correction, responses, labelled))
