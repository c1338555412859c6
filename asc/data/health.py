"""Finds what is wrong with a corpus's audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np

from asc.data.audio import SHORTEST_SHARE, as_mono, channel_problem
from asc.data.corpus import Corpus
from asc.data.decoding import AudioFile, UnreadableAudio, open_audio
from asc.errors import InputError
from asc.parallel import Progress, map_clips

SILENT_PEAK = 1e-4
FULL_SCALE = 0.999
CLIPPED_SHARE = 1e-3
BLOCK_SECONDS = 30
# The mean of n unrelated channels keeps 1/n of their power.
CANCELLED_POWER = 0.01


@dataclass(frozen=True, slots=True)
class Health:
    seconds: float = 0.0
    silent: bool = False
    """Whether the mean of the channels is silent."""
    clipped: bool = False
    cancels: bool = False
    silent_channels: Sequence[bool] = ()
    fault: str | None = None

    @property
    def is_decoded(self) -> bool:
        return bool(self.silent_channels)

    @property
    def is_blank(self) -> bool:
        return self.silent and all(self.silent_channels)

    def heard_on(self, channel: int | None) -> "Health":
        """Returns the health of what a network hears, which is this channel or else the mean."""
        if channel and len(self.silent_channels) > 1:
            problem = channel_problem(len(self.silent_channels), channel)
            return replace(self, silent=not problem and self.silent_channels[channel - 1], fault=problem)
        if self.cancels:
            return replace(self, fault="its channels cancel. Choose one with features.channel, or predict's --channel")
        return self


def examine_file(path: Path, decode: bool) -> Health:
    """A file is decoded all the same if its header cannot be trusted for its length."""
    try:
        with open_audio(path) as audio:
            if audio.stated_frames and not decode:
                return Health(audio.stated_frames / audio.sample_rate)
            return _measured(audio)
    except UnreadableAudio as error:
        return Health(fault=str(error))


def _measured(audio: AudioFile) -> Health:
    peaks, peak, at_full_scale, power, mixed_power = np.zeros(audio.channels), 0.0, 0, 0.0, 0.0
    while (samples := audio.read(BLOCK_SECONDS)).size:
        level = np.abs(samples)
        peaks = np.maximum(peaks, level.max(axis=1))
        at_full_scale += int(np.count_nonzero(level >= FULL_SCALE))
        if audio.channels > 1:
            mono = as_mono(samples, None)
            peak = max(peak, float(np.abs(mono).max()))
            power += float(np.einsum("ij,ij", samples, samples)) / audio.channels
            mixed_power += float(np.einsum("i,i", mono, mono))
    return Health(
        seconds=audio.position / audio.sample_rate,
        silent=bool((peak if audio.channels > 1 else peaks[0]) < SILENT_PEAK),
        clipped=at_full_scale > CLIPPED_SHARE * audio.position * audio.channels,
        cancels=bool(peaks.max() >= SILENT_PEAK) and mixed_power < CANCELLED_POWER * power,
        silent_channels=(peaks < SILENT_PEAK).tolist(),
    )


def as_heard(root: Path, found: Mapping[str, Health], channel: int | None) -> dict[str, Health]:
    """Refuses the files that a network could not hear, and returns the health of what it hears of the others."""
    heard = {name: one.heard_on(channel) for name, one in found.items()}
    refuse_faults(root, {name: one.fault for name, one in heard.items()})
    return heard


def examine(root: Path, paths: list[str], progress: Progress, decode: bool) -> dict[str, Health]:
    label = "Decoding audio" if decode else "Reading headers"
    found = map_clips(lambda path: examine_file(root / path, decode), paths, label, progress, portable=True)
    return dict(zip(paths, found, strict=True))


def refuse_faults(root: Path, faults: Mapping[str, str | None]) -> None:
    if lines := [f"{name}: {fault}" for name, fault in faults.items() if fault]:
        raise InputError(f"{len(lines)} of the {len(faults)} clips in {root} cannot be used:", lines)


def refuse_leaks(corpus: Corpus, hashes: Mapping[str, str]) -> None:
    """Two silent files are equal without either telling anything about the other."""
    trained = {(hashes[clip.path], clip.cut): clip.path for clip in (*corpus.train, *corpus.validation)}
    leaked = {clip.path: twin for clip in corpus.test if (twin := trained.get((hashes[clip.path], clip.cut)))}
    if lines := [
        f"{path} = {twin}" for path, twin in leaked.items() if not examine_file(corpus.root / path, True).is_blank
    ]:
        raise InputError("These test clips are identical to a training clip. Remove one of each pair:", lines)


def length_problem(health: Mapping[str, Health], seconds: float) -> str | None:
    usual = median(clip.seconds for clip in health.values())
    if usual >= SHORTEST_SHARE * seconds:
        return None
    return f"Most clips last {usual:g} s, but features.seconds is {seconds:g}. Set features.seconds to their length."


def oddities(health: Mapping[str, Health], seconds: float) -> dict[str, list[str]]:
    """Clips that can be used but deserve a look, by what is odd about them."""
    found = {
        "silent": [name for name, clip in health.items() if clip.silent],
        "clipped": [name for name, clip in health.items() if clip.clipped],
        "under half the clip length": [
            name for name, clip in health.items() if clip.seconds < SHORTEST_SHARE * seconds
        ],
    }
    return {kind: names for kind, names in found.items() if names}
