"""Finds what is wrong with a corpus's audio."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

import numpy as np

from asc.data.audio import UnreadableAudio, open_audio, read_samples
from asc.data.corpus import Corpus
from asc.errors import InputError
from asc.parallel import Progress, map_clips

SILENT_PEAK = 1e-4
FULL_SCALE = 0.999
CLIPPED_SHARE = 1e-3
SHORT_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Health:
    seconds: float = 0.0
    silent: bool = False
    clipped: bool = False
    fault: str | None = None


def examine(corpus: Corpus, progress: Progress, decode_seconds: float = 0) -> dict[str, Health]:
    """Read every header, and the first `decode_seconds` of every clip."""

    def examine_clip(name: str) -> Health:
        try:
            with open_audio(corpus.root / name) as audio:
                seconds = audio.frames / audio.samplerate
                if not decode_seconds:
                    return Health(seconds)
                level = np.abs(read_samples(audio, decode_seconds))
        except UnreadableAudio as error:
            return Health(fault=str(error))
        return Health(seconds, bool(level.max() < SILENT_PEAK), bool((level >= FULL_SCALE).mean() > CLIPPED_SHARE))

    label = "Decoding audio" if decode_seconds else "Reading headers"
    return dict(zip(corpus.names, map_clips(examine_clip, corpus.names, label, progress), strict=True))


def refuse_faults(corpus: Corpus, faults: Mapping[str, str | None]) -> None:
    if lines := [f"{name}: {fault}" for name, fault in faults.items() if fault]:
        raise InputError(f"{len(lines)} of the {len(faults)} clips in {corpus.root} cannot be used:", lines)


def refuse_unreadable(corpus: Corpus, health: Mapping[str, Health]) -> None:
    refuse_faults(corpus, {name: clip.fault for name, clip in health.items()})


def length_problem(health: Mapping[str, Health], seconds: float) -> str | None:
    usual = median(clip.seconds for clip in health.values())
    if usual >= SHORT_SHARE * seconds:
        return None
    return f"Most clips last {usual:g} s, but features.seconds is {seconds:g}. Set features.seconds to their length."


def oddities(health: Mapping[str, Health], seconds: float) -> dict[str, list[str]]:
    """Clips that can be used but deserve a look, by what is odd about them."""
    found = {
        "silent": [name for name, clip in health.items() if clip.silent],
        "clipped": [name for name, clip in health.items() if clip.clipped],
        "under half the clip length": [name for name, clip in health.items() if clip.seconds < SHORT_SHARE * seconds],
    }
    return {kind: names for kind, names in found.items() if names}


def leaked_clips(corpus: Corpus, hashes: Mapping[str, str]) -> list[str]:
    trained = {hashes[clip.name]: clip.name for clip in corpus.train}
    return [f"{clip.name} = {trained[hashes[clip.name]]}" for clip in corpus.test if hashes[clip.name] in trained]
