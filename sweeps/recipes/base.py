"""What the recipes share. A recipe is the class of a cell's settings, and turns them into the cell's stages."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from analysis.results.design import Cell
from asc.augment.registry import AUGMENTATIONS, CUSTOM_AUGMENTATIONS
from asc.data.corpus import Role
from asc.digest import digest
from asc.errors import InputError
from asc.models.building import Blueprint
from asc.models.registry import NETWORKS
from asc.normalization.base import LayerNormalization, Normalization
from asc.normalization.registry import NORMALIZATIONS
from asc.normalization.treatment import Treatment
from asc.plugins import Choice, Registry
from asc.schedules import PretrainSettings, SupervisedSettings
from asc.schema import DERIVED, Settings
from asc.settings import (
    USUAL_MOMENTUM,
    AnyDataSettings,
    FeatureSettings,
    Precision,
    SplitSettings,
    WeightFormat,
)
from trainables.specs import PretrainSpec, Spec


@dataclass(frozen=True)
class DataRequest:
    """One dataset: a corpus, its split, and the variant of its features."""

    role: Role
    data: AnyDataSettings
    features: FeatureSettings
    correction: Treatment | None = None
    responses: tuple[str, int] | None = None
    """The key of a folder of impulse responses, and the copies of each clip."""
    with_target_labels: bool = False

    @cached_property
    def id(self) -> str:
        variant = [self.role, self.correction and self.correction.hashed(), self.responses]
        given = [] if variant == ["devices", None, None] else variant
        return digest(
            self.data.hashed(), self.features.hashed(), *given, *(["labels"] if self.with_target_labels else [])
        )


@dataclass(frozen=True)
class Link:
    """One stage of a cell, before its data is known."""

    spec: Spec
    data: DataRequest
    teacher: "list[Link] | None" = None
    """The stages of the teacher that it distils, up to the one that gives the logits."""


Chains = dict[str | None, list[Link]]
"""The stages of each phase, from the first training to the evaluation. A recipe with one phase calls it None."""


@dataclass(frozen=True)
class Context:
    """What a cell's stages depend on beyond its own settings."""

    auto_precision: Precision
    selects: bool = False
    """Whether some cell chooses among the epochs of this cell's training."""
    validates: bool = False
    """Whether the cell's model is going to be scored on validation clips, as a search's candidate is."""


@dataclass(frozen=True)
class Slot:
    """A setting whose value chooses a plug-in."""

    setting: str
    registry: Registry[Any]
    default: str
    description: str
    off: str | None = None
    """The value that chooses no plug-in, if there is one."""

    @property
    def names(self) -> list[str]:
        """Its values, but for users' classes."""
        return [*([self.off] if self.off else []), *self.registry.bundled]


@dataclass(frozen=True)
class Plugins:
    """The plug-ins of one cell."""

    choices: Mapping[str, Choice[Any]]
    """Each plug-in, by the setting that chose it or switched it on."""
    values: Mapping[str, Any]
    """Those settings and the plug-ins' own, by dotted name. A file is named as the study names it."""
    unused: Mapping[str, Any]
    """The settings that the study gives this cell, and that only other plug-ins have."""
    file_keys: Mapping[str, str]
    """What stands for each of the cell's files in a stage, by the text that names the file."""
    cells: "Mapping[str, Config]" = field(default_factory=dict)
    """The other cells that this one builds on, by the setting that names each."""


SHARED_CHECKPOINT = "Seeds that start from a checkpoint all share it, so their claims cover that checkpoint alone."
NETWORK = Slot("model.name", NETWORKS, "kaggle", "The network.")
NORMALIZATION = Slot("normalization", NORMALIZATIONS, "none", "What evens out the devices' features.")
CUSTOM_AUGMENTATION = Slot(
    "augment.custom", CUSTOM_AUGMENTATIONS, "none", "An augmentation that acts after ours.", off="none"
)


class Config(Settings):
    """The settings of one cell. Any of them can be an axis of the grid."""

    slots: ClassVar[tuple[Slot, ...]] = (NETWORK, NORMALIZATION, CUSTOM_AUGMENTATION)
    defaults: ClassVar[dict[str, Any]] = {}
    """The recipe's defaults by dotted name, where they differ from those of a section or a plug-in."""
    data_role: ClassVar[Role]
    """How the corpus of `--data` is read and split."""
    has_pretraining_corpus: ClassVar[bool] = False
    """Whether it pretrains on `--pretrain-data`."""
    phases: ClassVar[tuple[str, ...]] = ()
    """The results that one combination of settings can have, if it has more than one."""
    metric: ClassVar[str] = "accuracy"
    names_cells: ClassVar[tuple[str, ...]] = ()
    """The settings whose value is the name of another listed cell."""
    objectives: ClassVar[tuple[str, ...]]
    """The bundled rules that a search may use, the default first."""

    plugins: Annotated[Plugins, GetPydanticSchema(lambda *_: core_schema.any_schema()), Field(exclude=True), DERIVED]
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 where the hardware has it, and a study keeps to what its first training took."""
    weights: WeightFormat = "fp32"
    """The format to which the weights are rounded for scoring and export. The network still computes in fp32."""
    data: SplitSettings
    features: FeatureSettings = FeatureSettings()
    pretrain: PretrainSettings = PretrainSettings()

    @abstractmethod
    def chains(self, context: Context) -> Chains: ...

    @abstractmethod
    def describe(self) -> Cell:
        """Returns the cell as the analysis knows it, but for its aliases."""

    def why_unused(self, setting: str) -> str | None:
        """Returns why this cell's stages have no use for a setting, if the recipe knows of a reason."""
        section, _, name = setting.partition(".")
        if setting == "data.test_share" and self.data.folds:
            return "the folds take its place"
        if isinstance(schedule := getattr(self, section, None), SupervisedSettings):
            if name == "momentum" and schedule.optimizer != "sgd" and schedule.momentum != USUAL_MOMENTUM:
                return f"{section}.optimizer is not sgd"
            if setting == "pretrain.warmup" and self.pretrain.warmup and schedule.warmup_steps:
                return "pretrain.warmup_steps takes its place. Set that to 0"
        return None

    def as_control(self) -> Self | None:
        """Returns the cell that this one is to be tested against if the study has it."""
        return None

    @property
    def selects(self) -> bool:
        """Whether a rule chooses an epoch once its training has ended."""
        return False

    @property
    def is_upper_bound(self) -> bool:
        return False

    @property
    def notes(self) -> list[str]:
        """What every table of its study must say."""
        if self.pretrain.checkpoint and not self.why_unused("pretrain.checkpoint"):
            return [SHARED_CHECKPOINT]
        return []

    @property
    def fingerprint(self) -> str:
        """It is equal for cells that have the same stages, on any corpus and hardware."""
        chains = self.chains(Context("fp32", self.selects)).items()
        stages = [
            [
                phase,
                *(
                    (part.spec.model_dump_json(), part.data.id)
                    for link in links
                    for part in (*(link.teacher or ()), link)
                ),
            ]
            for phase, links in chains
        ]
        return digest(self.precision, stages)

    def dump(self) -> dict[str, Any]:
        """Returns every setting of the cell, in full."""
        return self.model_dump(mode="json") | dict(self.plugins.values)

    @property
    def network(self) -> Choice[Any]:
        return self.plugins.choices[NETWORK.setting]

    @property
    def normalization(self) -> Choice[Normalization]:
        return self.plugins.choices[NORMALIZATION.setting]

    @property
    def layer_norm(self) -> Choice[Normalization] | None:
        """The normalisation, if it sits inside the network."""
        return self.normalization if issubclass(self.normalization.plugin_class, LayerNormalization) else None

    @property
    def augmentations(self) -> list[Choice[Any]]:
        registries = (AUGMENTATIONS, CUSTOM_AUGMENTATIONS)
        return [choice for choice in self.plugins.choices.values() if choice.registry in registries]

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        self._check_input("features", self.features)
        if self.layer_norm and not self.network.plugin_class.has_stages and self.layer_norm.plugin.stage_layers():
            raise ValueError(
                f"normalization {self.layer_norm.name} sits after each stage of a network, and the stages of "
                f"{self.network.name} are not known. Put it into the network itself"
            )
        return self

    def _check_input(self, section: str, features: FeatureSettings) -> None:
        if problem := features.size_problem():
            raise InputError(f"{section}: {problem}")
        bands, frames = self.network.plugin.smallest_input()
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

    def _shared_fields(self) -> dict[str, Any]:
        """Returns the fields that every spec has, but for its treatment."""
        blueprint = Blueprint.of(self.network, self.layer_norm)
        return {"features": self.features, "model": blueprint.model, "model_code": blueprint.code}

    def _pretraining(self, context: Context, **fields: Any) -> tuple[PretrainSpec, tuple[str, int] | None]:
        """Returns the spec of pretraining with these fields, and the convolved copies that its dataset must have."""
        spec = PretrainSpec(
            **self._shared_fields() | self._augment_fields(self.augmentations) | fields,
            precision=self._precision(context),
            pretrain=self.pretrain.in_effect(self._key_of(self.pretrain.checkpoint)),
        )
        return spec, next(filter(None, (choice.plugin.convolved_copies() for choice in self.augmentations)), None)

    @staticmethod
    def _augment_fields(augmentations: list[Choice[Any]]) -> dict[str, Any]:
        augment = {name: value for choice in augmentations for name, value in choice.values.items()}
        custom = next((choice for choice in augmentations if choice.code), None)
        return (
            {"augment": augment | {"custom": custom.name}, "augment_code": custom.code}
            if custom
            else {"augment": augment}
        )

    def _require_no_device_statistics(self) -> None:
        if self.normalization.plugin_class.uses_statistics:
            raise ValueError(
                f"normalization {self.normalization.name} takes statistics of each device, which only the adaptation "
                "recipe has. Choose one that sits inside the network, such as ResNorm or RFN"
            )

    def _named_by_network(self) -> Cell:
        name = self.network.plugin_class.title or self.network.name
        return Cell(aliases=[], name=name, hidden=["model.name"], derived_columns=self._derived_columns())

    def _key_of(self, file: str | None) -> str | None:
        return self.plugins.file_keys[file] if file else None

    def _derived_columns(self) -> dict[str, str]:
        columns: dict[str, str] = self.network.plugin.derived_columns(self.features)
        return columns
