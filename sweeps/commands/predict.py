"""`scenesweep predict`, and a model that a program keeps. Neither starts Ray or MLflow."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from analysis.escaping import csv_text
from asc.data import health
from asc.data.audio import cuts_of
from asc.data.formats.clip_list import LIST_SUFFIXES, ListedClip, listed_clips, read_clip_list
from asc.data.formats.folders import require_utf8, scan
from asc.deploy.predictor import Prediction, Predictor, Recorder
from asc.errors import InputError
from asc.features.logmel import Floats
from asc.parallel import no_progress, single_threaded
from sweeps.environment import environment_restored
from sweeps.ownership import require_new, write_new
from sweeps.progress import Display, describe_oddity, describe_passed_over

if TYPE_CHECKING:
    import pandas as pd

type Audio = str | Path | Iterable[str | Path] | pd.DataFrame
"""Audio files, folders of them or lists of them, or a DataFrame with the columns of such a list."""
Row = tuple[str | float, ...]
# Within this many files, those of one device are classified together.
WINDOW = 512
FEWEST_SAMPLES = 64
DIGITS = 6


class Model:
    """A trained model. Call it on waveforms, or give `predict` files."""

    def __init__(self, predictor: Predictor, device: str | None, calibrate: Path | None, display: Display) -> None:
        """`device` or `calibrate` says how to treat any audio that comes without a device that the model knows."""
        if device is not None and calibrate is not None:
            raise InputError(
                "Give --device for a recorder that the model knows, or --calibrate for a new one, not both."
            )
        self.predictor, self._display = predictor, display
        self.classes, self.sample_rate = predictor.card.classes, predictor.card.features.sample_rate
        self._has_recorder = device is not None or calibrate is not None
        self._needs_warning = predictor.tells_devices_apart and not self._has_recorder
        self._recorder = predictor.known(device)
        if calibrate is not None:
            with single_threaded():
                self._recorder = predictor.calibrated([clip.path for clip in self._readable(calibrate)])

    def __repr__(self) -> str:
        return f"<Model of {self.predictor.card.provenance['cell']}, with the classes {', '.join(self.classes)}>"

    def __call__(self, waveform: ArrayLike, sample_rate: int, *, device: str | None = None) -> Floats:
        """Returns the probability of each of `classes` for mono samples, or a row each for recordings × samples.

        As with a file, a long recording gets the mean of its clips' probabilities.
        """
        recordings, features = _recordings(waveform, sample_rate), self.predictor.card.features
        cuts = (
            (number, clip)
            for number, mono in enumerate(np.atleast_2d(recordings))
            for clip in cuts_of(mono, sample_rate, features)
        )
        with single_threaded():
            found = [probabilities for _, probabilities in self.predictor.classify(cuts, self.recorder(device))]
        means: Floats = np.reshape(found, (*recordings.shape[:-1], -1, len(self.classes))).mean(axis=-2)
        return means

    @environment_restored()
    def predict(
        self,
        audio: Audio,
        *,
        segments: bool = False,
        probabilities: bool = False,
        submission: str | Path | None = None,
    ) -> "pd.DataFrame":
        """Returns the rows of `scenesweep predict`."""
        import pandas as pd

        header, *rows = self.rows(audio, segments=segments, probabilities=probabilities, submission=submission)
        return pd.DataFrame(rows, columns=list(header))

    def rows(
        self, audio: Audio, *, segments: bool, probabilities: bool, submission: str | Path | None
    ) -> Iterator[Row]:
        """Yields the header and then each row as it is ready. Bad input is refused before the header."""
        clips = self._with_known_devices(self._readable(audio))
        if submission is not None:
            _check_submission(Path(submission).expanduser(), clips, segments)
        start_column = ["start"] if segments else []
        class_columns = [f"probability_{name}" for name in self.classes] if probabilities else []
        yield ("path", *start_column, "label", "probability", *class_columns)
        submitted = []
        for prediction in self._predictions(clips, segments):
            values = [round(float(value), DIGITS) for value in prediction.probabilities]
            start, label = [round(prediction.start, DIGITS)] if segments else [], self._label(prediction)
            yield (str(prediction.path), *start, label, max(values), *(values if probabilities else ()))
            if submission is not None:
                submitted.append(prediction)
        if submission is not None:
            write_new(Path(submission).expanduser(), self._submission(submitted).encode())

    def recorder(self, device: str | None = None) -> Recorder:
        """Returns how a device's audio is treated. With no name, it is the audio of the model's own recorder."""
        if device is not None:
            return self.predictor.known(device)
        if self._needs_warning:
            self._needs_warning = False
            self._display.warn(
                "The audio is treated as from an unseen recorder. Name its recorder with --device "
                f"({', '.join(self.predictor.known_devices)}), or give audio of a new one with --calibrate."
            )
        return self._recorder

    def _label(self, prediction: Prediction) -> str:
        return self.classes[prediction.probabilities.argmax()]

    def _predictions(self, clips: Sequence[ListedClip], segments: bool) -> Iterator[Prediction]:
        """Yields a prediction per file, or per cut with `segments`, in the order of the files."""
        for first in range(0, len(clips), WINDOW):
            window = clips[first : first + WINDOW]
            cuts: dict[Path, list[Prediction]] = {clip.path: [] for clip in window}
            for device in dict.fromkeys(clip.device for clip in window):
                paths = [clip.path for clip in window if clip.device == device]
                with single_threaded():
                    for cut in self.predictor.predict(paths, self.recorder(device)):
                        cuts[cut.path].append(cut)
            if segments:
                yield from itertools.chain(*cuts.values())
            else:
                for path, found in cuts.items():
                    yield Prediction(path, 0, np.mean([cut.probabilities for cut in found], axis=0))

    def _submission(self, predictions: Iterable[Prediction]) -> str:
        """Returns the file that DCASE's Task 1 asks for."""
        order = sorted(range(len(self.classes)), key=lambda index: self.classes[index].casefold())
        rows = (
            [found.path.name, self._label(found), *(f"{value:.{DIGITS}f}" for value in found.probabilities[order])]
            for found in predictions
        )
        return csv_text([["filename", "scene_label", *(self.classes[index] for index in order)], *rows], "\t")

    def _readable(self, audio: Audio) -> list[ListedClip]:
        clips = _listed(audio, self._display)
        examined = health.examine(Path(), [str(clip.path) for clip in clips], no_progress, decode=True)
        found = health.as_heard(Path.cwd(), examined, self.predictor.channel)
        for oddity, names in health.oddities(found, self.predictor.card.features.seconds).items():
            self._display.warn(describe_oddity(oddity, names))
        return clips

    def _with_known_devices(self, clips: list[ListedClip]) -> list[ListedClip]:
        """Returns the clips with None for any device that the model does not know."""
        known = self.predictor.known_devices
        if self._has_recorder and all(clip.device in known for clip in clips):
            self._display.warn("The list names a known device for every clip, so --device or --calibrate is not used.")
        if strangers := sorted({clip.device for clip in clips if clip.device and clip.device not in known}):
            treated_as = "as --device or --calibrate says" if self._has_recorder else "as from an unseen recorder"
            self._needs_warning = False
            self._display.warn(
                f"The model knows the devices {', '.join(known)}. Clips of {', '.join(strangers)} are treated "
                f"{treated_as}."
            )
        return [clip if clip.device in known else ListedClip(clip.path) for clip in clips]


def _listed(audio: Audio, display: Display) -> list[ListedClip]:
    """Returns each file once, in the order in which it is first named."""
    if isinstance(audio, str | Path):
        audio = [audio]
    if hasattr(audio, "columns"):
        from sweeps.results.frames import FRAME_NAME, text_rows

        clips, origin = listed_clips(text_rows(cast("pd.DataFrame", audio)), FRAME_NAME, Path()), f"the {FRAME_NAME}"
    else:
        paths = [Path(path).expanduser() for path in audio]
        clips, origin = [clip for path in paths for clip in _clips_at(path, display)], ", ".join(map(str, paths))
    if not clips:
        raise InputError(f"There is no audio in {origin}.")
    distinct = list(dict.fromkeys(clips))
    if twice := [str(path) for path, count in Counter(clip.path for clip in distinct).items() if count > 1]:
        raise InputError("These files are each given with two different devices:", twice)
    return distinct


def _clips_at(path: Path, display: Display) -> list[ListedClip]:
    if require_utf8(path).is_dir():
        found = scan(path)
        if found.others:
            display.warn(describe_passed_over(list(map(str, found.others))))
        return list(map(ListedClip, found.audio))
    return read_clip_list(path) if path.suffix.casefold() in LIST_SUFFIXES else [ListedClip(path)]


def _check_submission(path: Path, clips: Sequence[ListedClip], segments: bool) -> None:
    if segments:
        raise InputError("A submission has one row per file. Leave out --segments.")
    if twice := [name for name, count in Counter(clip.path.name for clip in clips).items() if count > 1]:
        raise InputError("A submission names each file without its folder, and these names occur twice:", twice)
    require_new(path)


def _recordings(waveform: ArrayLike, sample_rate: int) -> Floats:
    samples = np.asarray(waveform)
    if samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(f"A waveform must hold finite floats, with full scale at 1. This one has {samples.dtype}.")
    if samples.ndim not in (1, 2) or not samples.size or samples.shape[-1] < FEWEST_SAMPLES:
        raise InputError(
            f"A waveform has the shape (samples,) or (recordings, samples), and this one has {samples.shape}. If its "
            "last axis is that of the channels, take their mean."
        )
    if not 1_000 <= sample_rate <= 1_000_000:
        raise InputError(f"sample_rate is in Hz, and cannot be {sample_rate}.")
    return np.ascontiguousarray(samples, np.float32)
