"""The settings that belong to no plug-in: the data and its features. The defaults are the papers'."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from asc.schema import Count, NamesFile, OmittedAt, Positive, Settings, Weight

# Ten minutes at 44.1 kHz, with an FFT of 2,048 and a hop of 256, stay under both.
MAX_CLIP_VALUES, MAX_SPECTRUM_VALUES = 16_000_000, 128_000_000
MAX_SPLITS = 100

Name = Annotated[str, BeforeValidator(lambda name: str(name).strip().casefold())]
ColumnName = Annotated[Name, OmittedAt("auto")]
Names = Annotated[
    tuple[Name, ...], Field(min_length=1), BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
Share = Annotated[float, Field(gt=0, lt=1)]
JOINED = "+"
"""Several source devices are pooled into one, whose name is theirs joined by this."""
Epochs = Annotated[int, Field(ge=1, le=1_000_000)]
StatisticsBatch = Annotated[int, Field(ge=2)]
"""The size of a batch whose statistics are taken. One clip has no spread."""
LayerSize = Annotated[int, Field(ge=1, le=16_384)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]
Checkpoint = Annotated[str | None, NamesFile("weights")]
DeviceSetting = Literal["independent", "dependent"]
Precision = Literal["fp32", "bf16"]
Acceleration = Literal["compiled", "captured", "eager"]
"""The ways to run a step, the fastest first. On a GPU a compiled step is captured too."""
Optimizer = Literal["adam", "adamw", "rmsprop", "sgd"]
WeightFormat = Annotated[Literal["fp32", "fp16"], OmittedAt("fp32")]
Fraction = Annotated[float, Field(gt=0, le=1), OmittedAt(1)]
WeightDecay = Annotated[Weight, OmittedAt(0)]
USUAL_MOMENTUM = 0.9
Momentum = Annotated[float, Field(ge=0, lt=1), OmittedAt(USUAL_MOMENTUM)]
WarmupSteps = Annotated[int, Field(ge=0)]
Window = Literal["hamming", "hann"]
Padding = Literal["reflect", "constant"]
Logarithm = Literal["ln", "log10", "dB"]


def _pooled(given: object) -> object:
    if not isinstance(given, list | tuple):
        return given
    return JOINED.join(sorted({str(name).strip().casefold() for name in given}))


OneOrMoreDevices = Annotated[Name, BeforeValidator(_pooled)]


class Schedule(NamedTuple):
    """The labelled clips of one step, and the passes over all of them."""

    batch: int
    epochs: int


class SyntheticSettings(Settings):
    """The size of the corpus that a study generates if it is given none."""

    classes: Annotated[int, Field(ge=2, le=50)] = 5
    """The number of scenes."""
    source_clips: Annotated[int, Field(ge=1, le=10_000)] = 32
    """The source device's training clips of each class."""
    target_clips: Annotated[int, Field(ge=1, le=10_000)] = 10
    """A target device's training clips of each class."""
    test_clips: Annotated[int, Field(ge=1, le=10_000)] = 12
    """A device's test clips of each class."""
    scene_clips: Annotated[int, Field(ge=18, le=10_000), OmittedAt(60)] = 60
    """The clips of each class in the corpus to fine-tune on. A third of them are labelled."""


class ColumnSettings(Settings):
    """The names of a manifest's columns."""

    path_column: ColumnName = "auto"
    """The manifest's column of the files. In these seven, `auto` takes a usual name, and `none` no column."""
    label_column: ColumnName = "auto"
    """The column of the classes."""
    device_column: ColumnName = "auto"
    """The column of the recording devices."""
    split_column: ColumnName = "auto"
    """The column of a published split. With `none`, folders such as `train` and `test` do not count either."""
    fold_column: ColumnName = "auto"
    """The column of published folds."""
    group_column: ColumnName = "auto"
    """The column of the groups whose clips are not independent."""
    city_column: ColumnName = "auto"
    """The column of the cities."""

    @property
    def columns(self) -> "ColumnSettings":
        """These settings alone, without those of a subclass."""
        return ColumnSettings(**{name: getattr(self, name) for name in ColumnSettings.model_fields})


class SplitSettings(ColumnSettings):
    """What the split of every recipe has."""

    corpus: Annotated[str | None, OmittedAt(None)] = None
    """The corpus's folder or manifest, in place of `--data`."""
    long_files: Annotated[Literal["auto", "cut", "crop"], OmittedAt("auto")] = "auto"
    """Whether a long file is cut into clips, or cropped to one. `auto` crops DCASE folders and CAS lists."""
    test_share: Share = 0.2
    """The share of each class's clips that is tested, if the corpus has no split of its own."""
    folds: Annotated[Annotated[int, Field(ge=2, le=MAX_SPLITS)] | None, OmittedAt(None)] = None
    """The number of folds into which the groups are dealt. `splits.folds` sets it, and runs every fold."""
    fold: Annotated[Count | None, OmittedAt(None)] = None
    """The fold that is tested, counted from 1."""
    split_seed: int = 0
    """The seed that draws the split. One split serves every seed of the study."""

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if (self.folds is None) != (self.fold is None):
            raise ValueError("data.folds and data.fold need each other. To run every fold, set splits.folds instead")
        if self.folds and self.fold and self.fold > self.folds:
            raise ValueError(f"data.fold is {self.fold}, but there are only {self.folds} folds")
        return self


class DeviceSplitSettings(SplitSettings):
    """What the split of a corpus with devices has."""

    test_cities: Annotated[Names | None, OmittedAt(None)] = None
    """Only these cities are tested, and none of them trains."""
    left_out_device: Annotated[Name | None, OmittedAt(None)] = None
    """Only this device is tested, and its labels do not train. In adaptation, all the others are the source."""

    @model_validator(mode="after")
    def _has_one_test_set(self) -> Self:
        if self.folds and self.test_cities:
            raise ValueError("data.folds and data.test_cities each choose the test clips. Leave one out")
        return self


class DataSettings(DeviceSplitSettings):
    """The split of a corpus with several devices."""

    source: OneOrMoreDevices | None = None
    """The source device, or a list of devices to pool. By default it has the most labelled training clips."""
    targets: Names | None = None
    """The target devices. By default all other devices are targets."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each device's training clips that is kept for validation."""
    holdout_by: Annotated[Literal["segment", "group"], OmittedAt("segment")] = "segment"
    """With `group`, whole locations of a DCASE folder are kept for validation."""
    keep_parallel: Literal["auto"] | bool = "auto"
    """Whether source clips that a target device also recorded stay in training."""
    fraction: Fraction = 1.0
    """The share of the labelled training clips that is used. A smaller share lies within a larger one."""

    @model_validator(mode="after")
    def _names_its_devices_once(self) -> Self:
        if self.left_out_device and (self.source or self.targets):
            raise ValueError(
                "data.left_out_device chooses the source and the target. Leave out data.source and .targets"
            )
        return self


class SupervisedDataSettings(DeviceSplitSettings):
    """The split of a corpus whose labelled training clips all train, whatever their device."""

    source: Name | None = None
    """The device whose clips are modulated or convolved. By default it has the most clips."""
    holdout: Literal["auto"] | Annotated[float, Field(ge=0, lt=1)] = "auto"
    """The share of the clips, in whole locations, that is kept for validation.

    `auto` is 0.1 if validation chooses an epoch or a candidate, and else 0.
    """
    fraction: Fraction = 1.0
    """The share of the labelled training clips that is used. A smaller share lies within a larger one."""


class SceneDataSettings(SplitSettings):
    """The split of a partly labelled corpus."""

    split: Literal["group", "city", "random"] = "group"
    """What is drawn into the test set whole. `random` draws single clips, which leaks."""
    test_cities: Names | None = None
    """The test cities of `split: city`. By default they are drawn."""
    validation_share: Share = 0.2
    """The share of each class's labelled clips that is kept for validation."""
    source: Name | None = None
    """The device of the pretraining corpus whose clips are modulated or convolved. By default it has the most clips."""
    fraction: Fraction = 1.0
    """The share of the training labels that is kept. The other clips count as unlabelled."""

    @model_validator(mode="after")
    def _leaves_training_clips(self) -> Self:
        if self.folds and self.split == "city":
            raise ValueError("data.folds and a data.split of city each choose the test clips. Leave one out")
        if (1 / self.folds if self.folds else self.test_share) + self.validation_share >= 1:
            tested = "data.folds" if self.folds else "data.test_share"
            raise ValueError(f"{tested} and data.validation_share together leave no training clips")
        return self


AnyDataSettings = DataSettings | SceneDataSettings | SupervisedDataSettings


class FeatureSettings(Settings):
    """How audio becomes a log-mel spectrogram."""

    sample_rate: Annotated[int, Field(ge=1_000, le=384_000)] = 44_100
    """Audio is resampled to this rate, in Hz."""
    seconds: Annotated[float, Field(gt=0, le=600)] = 10.0
    """Audio is cut or padded to clips of this length."""
    channel: Annotated[Count | None, OmittedAt(None)] = None
    """The channel that is heard, counted from 1. By default it is the mean of all."""
    fft: Annotated[int, Field(ge=16, le=65_536)] = 2_048
    """The size of the FFT, in samples."""
    hop: Count = 1_024
    """The step between frames, in samples."""
    window: Window = "hamming"
    """The window of the FFT."""
    window_length: Annotated[Annotated[int, Field(ge=2)] | None, OmittedAt(None)] = None
    """The window's length in samples. By default it is the FFT's."""
    padding: Padding = "reflect"
    """How the ends of a clip are continued."""
    power: Positive = 1.0
    """The exponent of the magnitude."""
    bands: Count = 64
    """The number of mel bands."""
    mel_scale: Literal["htk", "slaney"] = "htk"
    """The formula of the mel scale."""
    mel_norm: Annotated[Literal["slaney", "none"], OmittedAt("slaney")] = "slaney"
    """With `slaney`, each band's filter is divided by its width."""
    lowest_frequency: Annotated[Weight, OmittedAt(0)] = 0.0
    """The lower edge of the first band, in Hz."""
    log: Annotated[Logarithm, OmittedAt("ln")] = "ln"
    """The logarithm. `dB` is floored 80 dB below a clip's peak."""
    log_floor: Annotated[Positive | None, OmittedAt(None)] = None
    """The least power before the logarithm. By default it is 2⁻⁵² for `ln`, and else 1e-10."""
    drop_last_frame: Annotated[bool, OmittedAt(False)] = False
    """Whether the last frame is left out."""

    @property
    def samples(self) -> int:
        return round(self.seconds * self.sample_rate)

    @property
    def floor(self) -> float:
        return self.log_floor or (2.0**-52 if self.log == "ln" else 1e-10)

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
    """How the pretraining features differ, for a network that can take other features than it is fine-tuned on.

    The mel bank stays the same, so each band keeps its frequency.
    """

    seconds: Annotated[float, Field(gt=0, le=600)] | None = None
    """The clip length for CP-ResNet and SE-Trans. By default it is `features.seconds`."""
    hop: Count = 1_024
    """CP-ResNet's step between frames."""
    window: Window = "hamming"
    """CP-ResNet's window."""
    padding: Padding = "reflect"
    """CP-ResNet's padding."""
    power: Positive = 2.0
    """CP-ResNet's exponent of the magnitude."""
    log: Logarithm = "log10"
    """CP-ResNet's logarithm."""
    deltas: bool = True
    """Whether CP-ResNet pretrains with a channel of deltas. Fine-tuning keeps it only if `model.deltas` is true."""

    def over(self, features: FeatureSettings) -> FeatureSettings:
        whole = {"window_length": None, "drop_last_frame": False}
        return features.model_copy(update=whole | self.model_dump(exclude={"deltas"}, exclude_none=True))
