"""Pretrain on one corpus, fine-tune on another's labelled clips, and then on its unlabelled ones too."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from analysis.results.design import EVERY_PHASE, LABELLED_ONLY, PHASES, Cell
from asc.methods.semi_supervised.registry import SEMI_SUPERVISED
from asc.normalization.treatment import Treatment
from asc.plugins import Choice
from asc.schedules import FinetuneSettings
from asc.settings import FeatureSettings, PretrainFeatureSettings, SceneDataSettings
from sweeps.recipes.base import SHARED_CHECKPOINT, Chains, Config, Context, DataRequest, Link, Slot
from trainables.specs import WITHOUT_UNLABELLED, EvaluateSpec, FinetuneSpec, PseudoLabelSpec, Spec

if TYPE_CHECKING:
    from asc.methods.semi_supervised.base import SemiSupervisedMethod

METHOD = Slot("semi_supervised", SEMI_SUPERVISED, "pseudo-label", "The method of the second phase.", off="none")


class SemiSupervisedConfig(Config):
    slots = (*Config.slots, METHOD)
    data_role, has_pretraining_corpus = "scenes", True
    phases = EVERY_PHASE
    metric = "macro_accuracy"
    objectives = ("validation_macro_accuracy", "validation_accuracy")
    defaults: ClassVar[dict[str, Any]] = {
        "model.name": "cp-resnet",
        "features.window": "hann",
        "features.window_length": 1_764,
        "features.hop": 882,
        "features.padding": "constant",
        "features.mel_scale": "slaney",
        "features.lowest_frequency": 10,
        "features.log": "dB",
        "features.drop_last_frame": True,
        "pretrain.lr": 1e-3,
        "pretrain.epochs": 100,
        "pretrain.schedule": "cosine",
        "pretrain.warmup": 0.1,
        "pretrain.patience": None,
        "pretrain.keep": "last",
        "augment.modulation": True,
        "augment.mixstyle": True,
        "augment.specaugment": True,
    }

    control: bool = True
    """Whether the second phase has its control, which trains for as many more epochs on the labelled clips alone."""
    data: SceneDataSettings = SceneDataSettings()
    pretrain_features: PretrainFeatureSettings = PretrainFeatureSettings()
    finetune: FinetuneSettings = FinetuneSettings()

    @property
    def method(self) -> "Choice[SemiSupervisedMethod] | None":
        return self.plugins.choices.get(METHOD.setting)

    @property
    def pretrains(self) -> bool:
        return not (self.finetune.checkpoint or self.finetune.from_scratch)

    @property
    def pretraining_features(self) -> FeatureSettings:
        network = self.network.plugin_class
        if network.takes_any_scale:
            return self.pretrain_features.over(self.features)
        seconds = self.pretrain_features.seconds if network.takes_any_length else None
        return self.features.model_copy(update={"seconds": seconds or self.features.seconds})

    @property
    def notes(self) -> list[str]:
        if self.finetune.checkpoint:
            return [SHARED_CHECKPOINT]
        if self.pretrains and any(choice.plugin_class.needs_parallel_clips for choice in self.augmentations):
            return [*super().notes, "Spectrum modulation uses the pretraining corpus's parallel clips."]
        return super().notes

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        self._require_no_device_statistics()
        if self.finetune.checkpoint and self.finetune.from_scratch:
            raise ValueError("finetune.checkpoint and finetune.from_scratch exclude each other")
        if self.pretrains and self.pretrain.needs_validation:
            raise ValueError(
                "this recipe pretrains on every clip: pretrain.keep must be last, and pretrain.patience none"
            )
        if self.pretrains:
            if self.pretraining_features.samples < self.features.fft:
                raise ValueError("pretrain_features.seconds gives fewer samples than features.fft")
            self._check_input("pretrain_features", self.pretraining_features)
        return self

    def chains(self, context: Context) -> Chains:
        shared: dict[str, Any] = {**self._shared_fields(), "treatment": Treatment()}
        settings = self.finetune.in_effect(self._key_of(self.finetune.checkpoint))
        first = FinetuneSpec(**shared, precision=self._precision(context), finetune=settings)
        phases: dict[str, list[Spec]] = {PHASES[0]: [first]}
        if self.method:
            second = self._second_phase(self.method, first, shared)
            if self.control:
                # A round that restarts adds no epochs, so its control is the first phase.
                added = sum(isinstance(spec, FinetuneSpec) and not spec.restart for spec in second)
                phases[LABELLED_ONLY] = [first, *[first.model_copy(update={"method": WITHOUT_UNLABELLED})] * added]
            phases[PHASES[1]] = [first, *second]

        by_city = self.data.split == "city"
        split = self.data.model_copy(update={"source": None, "test_cities": self.data.test_cities if by_city else None})
        scenes = DataRequest(self.data_role, split, self.features)
        start = [self._pretraining_link(context)] if self.pretrains else []
        return {
            phase: [*start, *(Link(spec, scenes) for spec in (*specs, EvaluateSpec(**shared, weights=self.weights)))]
            for phase, specs in phases.items()
        }

    def describe(self) -> Cell:
        return self._named_by_network()

    def why_unused(self, setting: str) -> str | None:
        section, network = setting.partition(".")[0], self.network.plugin_class
        if not self.pretrains and (section in ("pretrain", "pretrain_features", "augment") or setting == "data.source"):
            cause = "finetune.checkpoint" if self.finetune.checkpoint else "finetune.from_scratch"
            return f"it acts on pretraining, which {cause} leaves out"
        if section == "pretrain_features":
            takes = network.takes_any_length if setting.endswith(".seconds") else network.takes_any_scale
            return None if takes else f"{self.network.name} pretrains on the features that it is fine-tuned on"
        if setting == "data.test_cities" and self.data.split != "city":
            return "data.split is not city"
        return super().why_unused(setting)

    def _second_phase(
        self, method: "Choice[SemiSupervisedMethod]", first: FinetuneSpec, shared: dict[str, Any]
    ) -> list[Spec]:
        precision = method.plugin_class.precision or first.precision
        again = first.model_copy(update={"method": method.name, "method_code": method.code, "precision": precision})
        if not (labelling := method.plugin.labelling()):
            return [again.model_copy(update={"consistency": method.values})]
        # A round's stages are the same however many rounds follow it.
        values = {name: value for name, value in method.values.items() if name not in labelling._fields}
        one_round: list[Spec] = [
            PseudoLabelSpec(**shared, threshold=labelling.threshold),
            again.model_copy(update={"restart": labelling.restart, "consistency": values}),
        ]
        return one_round * labelling.rounds

    def _pretraining_link(self, context: Context) -> Link:
        features, model = self.pretraining_features, self._shared_fields()["model"]
        if self.pretrain_features.deltas and "deltas" in model and self.network.plugin_class.takes_any_scale:
            model["deltas"] = True
        spec, responses = self._pretraining(context, features=features, model=model, treatment=Treatment())
        split = SceneDataSettings(source=self.data.source)
        return Link(spec, DataRequest("pretraining", split, features, responses=responses))
