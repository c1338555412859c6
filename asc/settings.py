"""Every setting of the science, with the papers' values as defaults. Imports no torch, so planning is quick."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from asc.methods.catalogue import CONSISTENCY
from asc.schema import (
    DERIVED,
    Count,
    Options,
    Positive,
    Probability,
    Settings,
    Weight,
    is_reference,
    omitted_at,
    ours_or_users,
)

# Ten minutes at 44.1 kHz, with an FFT of 2,048 and a hop of 256, stay under both.
MAX_CLIP_VALUES, MAX_SPECTRUM_VALUES = 16_000_000, 128_000_000

Name = Annotated[str, BeforeValidator(lambda name: str(name).strip().casefold())]
Names = Annotated[
    tuple[Name, ...], Field(min_length=1), BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
Share = Annotated[float, Field(gt=0, lt=1)]
Epochs = Annotated[int, Field(ge=1, le=1_000_000)]
Normalization = Literal["none", "MN", "MVN", "MM", "MVM", "MNVM", "SC", "SC-mean"]
FrequencyNorm = Literal["none", "ResNorm", "RFN"]
DeviceSetting = Literal["independent", "dependent"]
Precision = Literal["fp32", "bf16"]
Acceleration = Literal["compiled", "captured", "eager"]
"""The ways to run a step, the fastest first. On a GPU a compiled step is captured too."""
Optimizer = Literal["adam", "rmsprop"]
Window = Literal["hamming", "hann"]
Padding = Literal["reflect", "constant"]
Logarithm = Literal["ln", "log10", "dB"]
Selection = Literal["last", "source", "entropy", "IM", "SND", "oracle"]
Objective = Literal["validation_macro_accuracy", "validation_accuracy", "entropy", "IM", "SND", "oracle"]


class SyntheticSettings(Settings):
    """The size of a generated corpus, in clips per class."""

    classes: Annotated[int, Field(ge=2, le=50)] = 5
    source_clips: Annotated[int, Field(ge=1, le=10_000)] = 32
    target_clips: Annotated[int, Field(ge=1, le=10_000)] = 10
    test_clips: Annotated[int, Field(ge=1, le=10_000)] = 12
    scene_clips: Annotated[int, Field(ge=18, le=10_000), omitted_at(60)] = 60
    """Of the corpus to fine-tune on. A third are labelled."""


class DataSettings(Settings):
    """The split of a corpus with several devices."""

    source: Name | None = None
    targets: Names | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    holdout_by: Annotated[Literal["segment", "group"], omitted_at("segment")] = "segment"
    test_share: Share = 0.2
    keep_parallel: Literal["auto"] | bool = "auto"
    split_seed: int = 0


class SceneDataSettings(Settings):
    """The split of a partly labelled corpus."""

    split: Literal["group", "city", "random"] = "group"
    test_cities: Names | None = None
    test_share: Share = 0.2
    validation_share: Share = 0.2
    split_seed: int = 0
    source: Name | None = None
    """Of the pretraining corpus: the device whose clips are modulated or convolved."""

    @model_validator(mode="after")
    def _leaves_training_clips(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("data.test_share and data.validation_share together leave no training clips")
        return self


class FeatureSettings(Settings):
    sample_rate: Annotated[int, Field(ge=1_000, le=384_000)] = 44_100
    seconds: Annotated[float, Field(gt=0, le=600)] = 10.0
    fft: Annotated[int, Field(ge=16, le=65_536)] = 2_048
    hop: Count = 1_024
    window: Window = "hamming"
    window_length: Annotated[Annotated[int, Field(ge=2)] | None, omitted_at(None)] = None
    padding: Padding = "reflect"
    power: Positive = 1.0
    bands: Count = 64
    mel_scale: Literal["htk", "slaney"] = "htk"
    lowest_frequency: Annotated[Weight, omitted_at(0)] = 0.0
    log: Annotated[Logarithm, omitted_at("ln")] = "ln"
    drop_last_frame: Annotated[bool, omitted_at(False)] = False

    @property
    def samples(self) -> int:
        return round(self.seconds * self.sample_rate)

    @property
    def frames(self) -> int:
        return 1 + (self.samples - self.fft % 2) // self.hop - self.drop_last_frame

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.samples < self.fft:
            raise ValueError(f"features.seconds gives {self.samples} samples, fewer than features.fft ({self.fft})")
        if self.bands > self.fft // 2:
            raise ValueError(f"features.bands ({self.bands}) exceeds half of features.fft ({self.fft})")
        if self.window_length and self.window_length > self.fft:
            raise ValueError(f"features.window_length ({self.window_length}) exceeds features.fft ({self.fft})")
        if self.lowest_frequency >= self.sample_rate / 2:
            raise ValueError("features.lowest_frequency must lie below half of features.sample_rate")
        return self

    def size_problem(self) -> str | None:
        sizes = {"bands": (self.bands, MAX_CLIP_VALUES), "FFT bins": (self.fft // 2 + 1, MAX_SPECTRUM_VALUES)}
        for name, (rows, limit) in sizes.items():
            if rows * self.frames > limit:
                return (
                    f"a clip would have {rows:,} {name} × {self.frames:,} frames "
                    f"({4 * rows * self.frames / 1e9:.2g} GB), and the limit is {limit:,} values. Raise the hop, or "
                    "shorten the clips"
                )
        return None


class PretrainFeatureSettings(Settings):
    """Where CP-ResNet's pretraining features differ. The mel bank does not, so each band keeps its frequency."""

    seconds: Annotated[float, Field(gt=0, le=600)] | None = None
    hop: Count = 1_024
    window: Window = "hamming"
    padding: Padding = "reflect"
    power: Positive = 2.0
    log: Logarithm = "log10"
    deltas: bool = True

    def over(self, features: FeatureSettings) -> FeatureSettings:
        whole = {"window_length": None, "drop_last_frame": False}
        return features.model_copy(update=whole | self.model_dump(exclude={"deltas"}, exclude_none=True))


class MomentSettings(Settings):
    deviation: Literal["average", "pooled"] = "average"
    standardize: bool = False


class Treatment(MomentSettings):
    """What is done to each device's features. Its methods reset whatever has no effect, so equal work is equal."""

    normalization: Normalization = "none"
    setting: DeviceSetting = "independent"

    @property
    def corrects_spectrum(self) -> bool:
        """If so, it acts before the mel bank, and has a feature cache of its own."""
        return self.normalization in ("SC", "SC-mean")

    def of_source(self) -> "Treatment":
        shared: dict[Normalization, Normalization] = {"MM": "none", "MVM": "none", "MNVM": "MN", "SC": "none"}
        return Treatment(normalization=shared.get(self.normalization, self.normalization), standardize=self.standardize)

    def of_all_devices(self) -> "Treatment":
        scales = self.normalization in ("MVN", "MVM", "MNVM")
        return self.model_copy(
            update={
                "setting": self.setting if self.normalization != "none" else "independent",
                "deviation": self.deviation if scales else "average",
            }
        )

    def without_matching(self) -> "Treatment":
        return self.model_copy(update={"normalization": self.of_source().normalization}).of_all_devices()


MODEL_SETTINGS = {
    "kaggle": ("width", "hidden", "dropout", "pool"),
    "cp-resnet": ("width", "rho", "damping", "deltas"),
    "se-trans": ("width", "transformer_dropout"),
}


class ModelSettings(Settings):
    name: Annotated[str, ours_or_users(*MODEL_SETTINGS)] = "kaggle"
    width: Annotated[float, Field(gt=0, le=16)] = 1.0
    hidden: Annotated[int, Field(ge=1, le=16_384)] = 256
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    pool: Count = 3
    rho: Annotated[int, Field(ge=0, le=22), omitted_at(4)] = 4
    damping: Annotated[float, Field(gt=0, le=1), omitted_at(0.1)] = 0.1
    deltas: Annotated[bool, omitted_at(False)] = False
    transformer_dropout: Annotated[float, Field(ge=0, lt=1), omitted_at(0.1)] = 0.1
    frequency_norm: Annotated[FrequencyNorm, DERIVED, omitted_at("none")] = "none"
    relaxation: Annotated[Probability | None, omitted_at(None)] = None
    options: Options = Field(default_factory=dict)

    def in_use(self, frequency_norm: FrequencyNorm = "none") -> "ModelSettings":
        """A user's network sees only its options, and ours have none."""
        used = self.only(["name", *(["options"] if is_reference(self.name) else MODEL_SETTINGS[self.name])])
        if frequency_norm == "none":
            return used
        relaxation = {"ResNorm": 0.1, "RFN": 0.5}[frequency_norm] if self.relaxation is None else self.relaxation
        return used.model_copy(update={"frequency_norm": frequency_norm, "relaxation": relaxation})


class AugmentSettings(Settings):
    """Each augmentation has a switch, and settings that count only while it is on."""

    impulse_responses: str | None = None
    impulse_probability: Probability = 0.4
    impulse_copies: Annotated[int, Field(ge=1, le=128)] = 8
    modulation: bool = False
    modulation_probability: Probability = 12 / 13
    mixstyle: bool = False
    mixstyle_probability: Probability = 0.8
    mixstyle_alpha: Positive = 0.4
    mixup: bool = False
    mixup_alpha: Positive = 0.3
    specaugment: bool = False
    specaugment_masks: Annotated[int, Field(ge=1, le=64)] = 2
    specaugment_width: Count = 2

    def in_use(self) -> "AugmentSettings":
        switches = ("impulse_responses", "modulation", "mixstyle", "mixup", "specaugment")
        on = tuple(switch.partition("_")[0] for switch in switches if getattr(self, switch))
        return self.only(name for name in AugmentSettings.model_fields if name.startswith(on))


class SupervisedSettings(Settings):
    optimizer: Optimizer = "adam"
    lr: Positive = 5e-5
    batch: Annotated[int, Field(ge=2)] = 16
    epochs: Epochs = 500
    patience: Count | None = 21
    keep: Literal["best", "last"] = "best"

    @property
    def needs_validation(self) -> bool:
        return self.patience is not None or self.keep == "best"

    @property
    def scheduled(self) -> bool:
        return False

    def rate(self, epoch: float) -> float:
        """The learning rate after this many epochs."""
        return self.lr


class PretrainSettings(SupervisedSettings):
    schedule: Annotated[Literal["constant", "cosine"], omitted_at("constant")] = "constant"
    warmup: Annotated[float, Field(ge=0, lt=1), omitted_at(0)] = 0.0
    """The share of the epochs over which the rate rises from zero."""

    @property
    def scheduled(self) -> bool:
        return self.schedule != "constant" or self.warmup > 0

    def rate(self, epoch: float) -> float:
        progress = epoch / self.epochs
        if progress < self.warmup:
            return self.lr * progress / self.warmup
        since = (progress - self.warmup) / (1 - self.warmup)
        return self.lr * (1 + math.cos(math.pi * since)) / 2 if self.schedule == "cosine" else self.lr


class FinetuneSettings(SupervisedSettings):
    lr: Positive = 1e-3
    batch: Annotated[int, Field(ge=2)] = 4
    epochs: Epochs = 20
    patience: Count | None = 10
    decay: Annotated[float, Field(gt=0, le=1)] = 0.9
    decay_epochs: Count = 2
    checkpoint: str | None = None
    from_scratch: bool = False

    @property
    def scheduled(self) -> bool:
        return True

    def rate(self, epoch: float) -> float:
        return self.lr * self.decay ** int(epoch // self.decay_epochs)


class PseudoLabelSettings(Settings):
    threshold: Probability = 0.0
    rounds: Annotated[int, Field(ge=1, le=100)] = 1
    restart: bool = False


class ConsistencySettings(Settings):
    """Of FixMatch and Mean Teacher."""

    ratio: Annotated[int, Field(ge=1, le=256)] = 7
    weight: Weight | None = None
    threshold: Probability = 0.95
    teacher_decay: Annotated[float, Field(ge=0, lt=1)] = 0.999
    masks: Annotated[Annotated[int, Field(ge=1, le=64)] | None, omitted_at(None)] = None
    mask_share: Annotated[Probability | None, omitted_at(None)] = None
    """The most that one mask hides of the bands, or of the frames."""
    mixstyle_probability: Annotated[Probability | None, omitted_at(None)] = None
    mixstyle_alpha: Annotated[Positive | None, omitted_at(None)] = None

    def in_use(self, method: str) -> "ConsistencySettings":
        """Fills in the method's usual values, so that its keys hold every number that it trains with."""
        entry = CONSISTENCY[method]
        unset = {name: value for name, value in entry.usual.items() if getattr(self, name) is None}
        return self.only([*entry.settings, *entry.usual]).model_copy(update=unset)


class AdaptSettings(Settings):
    lr: Positive = 5e-5
    batch: Count = 16
    epochs: Epochs = 300
    warmup: Annotated[int, Field(ge=0)] = 115
    critic_steps: Count = 4
    critic_hidden: Annotated[int, Field(ge=1, le=16_384)] = 256
    clip: Positive = 0.01
    source_weight: Weight = 1.0
    weight: Annotated[Weight, omitted_at(1)] = 1.0
    tent_lr: Annotated[Positive, omitted_at(1e-3)] = 1e-3
    tent_batch: Annotated[int, Field(ge=2), omitted_at(64)] = 64
    optimizer: Annotated[Optimizer, DERIVED, omitted_at("adam")] = "adam"
    options: Options = Field(default_factory=dict)
