"""From a recording to the mono clips that a network hears."""

import itertools
from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

from asc.data.decoding import AudioFile, Samples, UnreadableAudio
from asc.settings import FeatureSettings

# Of the clip length. Anything shorter would be mostly padding.
SHORTEST_SHARE = 0.5


def as_mono(samples: Samples, channel: int | None) -> NDArray[np.float32]:
    """Returns one channel, counted from 1, or else their mean. A mono recording is taken as it is."""
    if len(samples) == 1 or channel:
        if problem := channel_problem(len(samples), channel):
            raise UnreadableAudio(problem)
        return np.array(samples[min(channel or 1, len(samples)) - 1], np.float32)
    return np.asarray(sum(samples[1:], start=samples[0]) / np.float32(len(samples)), np.float32)


def channel_problem(channels: int, channel: int | None) -> str | None:
    return f"it has {channels} channels, and so no channel {channel}" if 1 < channels < (channel or 0) else None


def count_cuts(duration: float, seconds: float) -> int:
    """A recording gives one clip per clip length. A last piece counts if it is at least half of one."""
    return max(1, int(duration / seconds + 1 - SHORTEST_SHARE))


def read_cut(audio: AudioFile, cut: int, settings: FeatureSettings) -> NDArray[np.float32]:
    """Returns mono audio at the feature rate, cropped or padded at its end to the clip length. Read cuts in order."""
    for _ in range(cut - audio.position // max(1, round(settings.seconds * audio.sample_rate))):
        audio.read(settings.seconds)
    if not (samples := audio.read(settings.seconds)).size:
        raise UnreadableAudio("undecodable (it ends early)")
    return as_clip(as_mono(samples, settings.channel), audio.sample_rate, settings)


def read_every_cut(audio: AudioFile, settings: FeatureSettings) -> Iterator[NDArray[np.float32]]:
    for cut in itertools.count():
        samples = audio.read(settings.seconds)
        if not samples.size or cut >= count_cuts(audio.position / audio.sample_rate, settings.seconds):
            return
        yield as_clip(as_mono(samples, settings.channel), audio.sample_rate, settings)


def cuts_of(mono: NDArray[np.float32], sample_rate: int, settings: FeatureSettings) -> Iterator[NDArray[np.float32]]:
    """Yields the clips of a recording that is in memory, as `read_cut` gives those of a file."""
    length = round(settings.seconds * sample_rate)
    for cut in range(count_cuts(len(mono) / sample_rate, settings.seconds)):
        yield as_clip(mono[cut * length : (cut + 1) * length], sample_rate, settings)


def as_clip(mono: NDArray[np.float32], sample_rate: int, settings: FeatureSettings) -> NDArray[np.float32]:
    if sample_rate != settings.sample_rate:
        mono = soxr.resample(mono, sample_rate, settings.sample_rate, quality="HQ")
    return np.pad(mono[: settings.samples], (0, max(0, settings.samples - len(mono))))
