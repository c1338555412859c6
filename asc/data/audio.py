"""Decoding audio files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from asc.settings import FeatureSettings

# Of the clip length. Anything shorter would be mostly padding.
SHORTEST_SHARE = 0.5


class UnreadableAudio(Exception):
    """The message says what is wrong with the file, without naming it."""


class SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile seeks after every read of a seekable file, and a seek in an MP3 garbles the next frames."""
        return False


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise UnreadableAudio("missing")
    try:
        with SequentialFile(path) as audio:
            if not audio.frames:
                raise UnreadableAudio("holds no samples")
            yield audio
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(f"undecodable ({error.error_string.rstrip('.')})") from None


def read_samples(audio: soundfile.SoundFile, seconds: float) -> NDArray[np.float32]:
    """The next `seconds`, as frames × channels."""
    samples: NDArray[np.float32] = audio.read(round(seconds * audio.samplerate), dtype="float32", always_2d=True)
    if not samples.size or not np.isfinite(samples).all():
        raise UnreadableAudio("undecodable (it ends early, or its samples are not finite numbers)")
    return samples


def count_cuts(duration: float, seconds: float) -> int:
    """A recording gives one clip per clip length. A last piece counts if it is at least half of one."""
    return max(1, int(duration / seconds + 1 - SHORTEST_SHARE))


def read_cut(audio: soundfile.SoundFile, cut: int, settings: FeatureSettings) -> NDArray[np.float32]:
    """Mono audio at the feature rate, cropped or zero-padded at its end to the clip length. Read cuts in order."""
    while (behind := cut * round(settings.seconds * audio.samplerate) - audio.tell()) > 0:
        read_samples(audio, min(behind / audio.samplerate, settings.seconds))
    samples = read_samples(audio, settings.seconds)
    # Adding whole channels is several times faster than a mean along the short axis.
    mono = sum(samples.T[1:], start=samples[:, 0]) / np.float32(samples.shape[1])
    return as_clip(mono, audio.samplerate, settings)


def cuts_of(mono: NDArray[np.float32], sample_rate: int, settings: FeatureSettings) -> Iterator[NDArray[np.float32]]:
    """Yields the clips of a recording that is in memory, as `read_cut` gives those of a file."""
    length = round(settings.seconds * sample_rate)
    for cut in range(count_cuts(len(mono) / sample_rate, settings.seconds)):
        yield as_clip(mono[cut * length : (cut + 1) * length], sample_rate, settings)


def as_clip(mono: NDArray[np.float32], sample_rate: int, settings: FeatureSettings) -> NDArray[np.float32]:
    if sample_rate != settings.sample_rate:
        mono = soxr.resample(mono, sample_rate, settings.sample_rate, quality="HQ")
    return np.pad(mono[: settings.samples], (0, max(0, settings.samples - len(mono))))
