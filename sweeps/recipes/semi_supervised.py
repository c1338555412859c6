"""Pretrain on one corpus, fine-tune on another's labelled clips, and then on its unlabelled ones too."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import model_validator

from analysis.results.design import LABELLED_ONLY, PHASES, Cell
from asc.methods.catalogue import CONSISTENCY
from asc.schema import one_of
from asc.settings import (
    ConsistencySettings,
    FeatureSettings,
    FinetuneSettings,
    FrequencyNorm,
    Objective,
    PretrainFeatureSettings,
    PseudoLabelSettings,
    SceneDataSettings,
    Treatment,
)
from sweeps.recipes.base import Config, Context, DataRequest, Link
from trainables.specs import EvaluateSpec, FinetuneSpec, PretrainSpec, PseudoLabelSpec, Spec

TITLES = {"cp-resnet": "CP-ResNet", "se-trans": "SE-Trans", "kaggle": "Kaggle CNN"}


class SemiSupervisedConfig(Config):
    metric: ClassVar[str] = "macro_accuracy"
    objectives: ClassVar[tuple[Objective, ...]] = ("validation_macro_accuracy", "validation_accuracy")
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

    semi_supervised: Annotated[str, one_of("none", "pseudo-label", *CONSISTENCY)] = "pseudo-label"
    control: bool = True
    normalization: FrequencyNorm = "none"
    data: SceneDataSettings = SceneDataSettings()
    pretrain_features: PretrainFeatureSettings = PretrainFeatureSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    pseudo_label: PseudoLabelSettings = PseudoLabelSettings()
    consistency: ConsistencySettings = ConsistencySettings()

    @property
    def frequency_norm(self) -> FrequencyNorm:
        return self.normalization

    @property
    def pretrains(self) -> bool:
        return not (self.finetune.checkpoint or self.finetune.from_scratch)

    @property
    def pretraining_features(self) -> FeatureSettings:
        """Only CP-ResNet takes any scale, and only it and SE-Trans take any number of frames."""
        if self.model.name == "cp-resnet":
            return self.pretrain_features.over(self.features)
        seconds = self.pretrain_features.seconds if self.model.name == "se-trans" else None
        return self.features.model_copy(update={"seconds": seconds or self.features.seconds})

    @property
    def files(self) -> dict[str, str]:
        if self.finetune.checkpoint:
            return {"finetune.checkpoint": self.finetune.checkpoint}
        return super().files if self.pretrains else {}

    @property
    def notes(self) -> list[str]:
        if self.finetune.checkpoint:
            return ["Seeds that start from a checkpoint all share it, so their claims cover that checkpoint alone."]
        return ["Spectrum modulation uses the pretraining corpus's parallel clips."] * (
            self.pretrains and self.augment.modulation
        )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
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

    def chains(self, context: Context) -> dict[str | None, list[Link]]:
        shared: dict[str, Any] = {**self._network(context), "treatment": Treatment()}
        checkpoint = self.finetune.checkpoint and context.keys[self.finetune.checkpoint]
        settings = self.finetune.model_copy(update={"checkpoint": checkpoint})
        first = FinetuneSpec(**shared, precision=self._precision(context), finetune=settings)
        again = first.model_copy(update={"method": self.semi_supervised})
        second: list[Spec] = []
        if self.semi_supervised in CONSISTENCY:
            second = [again.model_copy(update={"consistency": self.consistency.in_use(self.semi_supervised)})]
        elif self.semi_supervised != "none":
            labelling = PseudoLabelSpec(**shared, threshold=self.pseudo_label.threshold)
            one_round: list[Spec] = [labelling, again.model_copy(update={"restart": self.pseudo_label.restart})]
            second = one_round * self.pseudo_label.rounds
        phases: dict[str, list[Spec]] = {PHASES[0]: [first]}
        if second and self.control:
            # A round that restarts adds no epochs, so its control is the first phase.
            added = sum(isinstance(spec, FinetuneSpec) and not spec.restart for spec in second)
            phases[LABELLED_ONLY] = [first, *[first.model_copy(update={"method": "labelled-only"})] * added]
        if second:
            phases[PHASES[1]] = [first, *second]

        by_city = self.data.split == "city"
        split = self.data.model_copy(update={"source": None, "test_cities": self.data.test_cities if by_city else None})
        scenes = DataRequest("scenes", split, self.features)
        start = [self._pretraining(context)] if self.pretrains else []
        return {
            phase: [*start, *(Link(spec, scenes) for spec in (*specs, EvaluateSpec(**shared)))]
            for phase, specs in phases.items()
        }

    def describe(self) -> Cell:
        name = TITLES.get(self.model.name, self.model.name)
        return Cell(aliases=[], name=name, hidden=["model.name"], derived_columns=self._facts())

    def _pretraining(self, context: Context) -> Link:
        (augment, responses), features = self._augment(context), self.pretraining_features
        model = self.model.model_copy(update={"deltas": self.model.deltas or self.pretrain_features.deltas})
        spec = PretrainSpec(
            features=features,
            model=model.in_use(self.frequency_norm),
            model_code=context.keys.get(model.name),
            treatment=Treatment(),
            precision=self._precision(context),
            pretrain=self.pretrain,
            augment=augment,
        )
        return Link(spec, DataRequest("pretraining", self.data.only(["source"]), features, responses=responses))
