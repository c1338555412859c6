"""Finds what is wrong with a corpus's audio."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from asc.data.audio import SHORTEST_SHARE, UnreadableAudio, open_audio, read_samples
from asc.data.corpus import Corpus
from asc.errors import InputError
from asc.parallel import Progress, map_clips

SILENT_PEAK = 1e-4
FULL_SCALE = 0.999
CLIPPED_SHARE = 1e-3
BLOCK_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Health:
    seconds: float = 0.0
    silent: bool = False
    clipped: bool = False
    fault: str | None = None


def examine_file(path: Path, decode: bool) -> Health:
    try:
        with open_audio(path) as audio:
            seconds = audio.frames / audio.samplerate
            if not decode:
                return Health(seconds)
            peak, at_full_scale = 0.0, 0
            for _ in range(0, audio.frames, BLOCK_SECONDS * audio.samplerate):
                level = np.abs(read_samples(audio, BLOCK_SECONDS))
                peak, at_full_scale = (
                    max(peak, float(level.max())),
                    at_full_scale + int(np.count_nonzero(level >= FULL_SCALE)),
                )
            return Health(seconds, peak < SILENT_PEAK, at_full_scale > CLIPPED_SHARE * audio.frames * audio.channels)
    except UnreadableAudio as error:
        return Health(fault=str(error))


def examine(root: Path, paths: list[str], progress: Progress, decode: bool) -> dict[str, Health]:
    label = "Decoding audio" if decode else "Reading headers"
    return dict(
        zip(paths, map_clips(lambda path: examine_file(root / path, decode), paths, label, progress), strict=True)
    )


def refuse_faults(root: Path, faults: Mapping[str, str | None]) -> None:
    if lines := [f"{name}: {fault}" for name, fault in faults.items() if fault]:
        raise InputError(f"{len(lines)} of the {len(faults)} clips in {root} cannot be used:", lines)


def refuse_leaks(corpus: Corpus, hashes: Mapping[str, str]) -> None:
    """Two silent files are equal without either telling anything about the other."""
    trained = {(hashes[clip.path], clip.cut): clip.path for clip in (*corpus.train, *corpus.validation)}
    leaked = {clip.path: twin for clip in corpus.test if (twin := trained.get((hashes[clip.path], clip.cut)))}
    if lines := [
        f"{path} = {twin}" for path, twin in leaked.items() if not examine_file(corpus.root / path, True).silent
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
