"""A corpus's log-mels as one memory-mapped array, which the workers of a node share through the page cache."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from asc.data.audio import read_cut
from asc.data.corpus import Clip
from asc.data.decoding import UnreadableAudio, open_audio
from asc.data.health import refuse_faults
from asc.data.responses import convolved
from asc.features.correction import Correction
from asc.features.logmel import Floats, LogMel
from asc.features.moments import clip_moments
from asc.parallel import Progress, map_clips, single_threaded
from asc.settings import FeatureSettings


class Row(NamedTuple):
    """What one row of the cache needs beside its audio."""

    number: int
    device: str
    response: Floats | None


def extract(
    root: Path,
    clips: list[Clip],
    settings: FeatureSettings,
    folder: Path,
    progress: Progress,
    correction: Correction | None = None,
    responses: Mapping[int, Floats] = {},
) -> None:
    """Write `logmel.npy` (clips × bands × frames) and each clip's `moments.npy`, in the order of `clips`.

    `responses` gives, by row, an impulse response that the clip passes through first.
    """
    log_mel = LogMel(settings)
    arrays = {
        "logmel.npy": (np.float32, settings.bands, settings.frames),
        "moments.npy": (np.float64, 2, settings.bands),
    }
    header_bytes = [
        np.lib.format.open_memmap(folder / name, "w+", kind, (len(clips), *shape)).offset
        for name, (kind, *shape) in arrays.items()
    ]
    gains = {device: correction.log_gain(device) for device in {clip.device for clip in clips} if correction}

    def write(audio: Floats, row: Row) -> None:
        features = log_mel(audio if row.response is None else convolved(audio, row.response), gains.get(row.device))
        # Writing through a map would keep every page in this process's memory.
        of_clip: list[NDArray[np.floating]] = [features, clip_moments(features)]
        for name, start, array in zip(arrays, header_bytes, of_clip, strict=True):
            file = os.open(f"{folder}/{name}", os.O_WRONLY)
            try:
                if os.pwrite(file, array.data, start + row.number * array.nbytes) < array.nbytes:
                    raise OSError(f"The disk that holds {folder} is full.")
            finally:
                os.close(file)

    _visit(root, clips, settings, write, "Extracting log-mels", progress, responses, portable=True)


def log_spectra(root: Path, clips: list[Clip], settings: FeatureSettings, progress: Progress) -> NDArray[np.float64]:
    """Clips × STFT bins."""
    log_mel, spectra = LogMel(settings), np.empty((len(clips), settings.fft // 2 + 1))

    def measure(audio: Floats, row: Row) -> None:
        spectra[row.number] = log_mel.log_spectrum(audio)

    _visit(root, clips, settings, measure, "Measuring spectra", progress)
    return spectra


def load_features(folder: Path) -> NDArray[np.float32]:
    # Copy-on-write, because torch warns about arrays that it cannot write to.
    features: NDArray[np.float32] = np.load(folder / "logmel.npy", mmap_mode="c")
    return features


def _visit(
    root: Path,
    clips: Sequence[Clip],
    settings: FeatureSettings,
    use: Callable[[Floats, Row], None],
    label: str,
    progress: Progress,
    responses: Mapping[int, Floats] = {},
    portable: bool = False,
) -> None:
    """Hands each clip's audio to `use`. A file is decoded once, however many rows it fills."""
    rows_of: dict[str, dict[int, list[Row]]] = {}
    for number, clip in enumerate(clips):
        rows_of.setdefault(clip.path, {}).setdefault(clip.cut, []).append(
            Row(number, clip.device, responses.get(number))
        )

    def visit_file(item: tuple[str, dict[int, list[Row]]]) -> str | None:
        # Each thread has a limit of its own, and would otherwise start a team of threads for each logarithm.
        torch.set_num_threads(1)
        path, by_cut = item
        try:
            with open_audio(root / path) as file:
                for cut in sorted(by_cut):
                    audio = read_cut(file, cut, settings)
                    for row in by_cut[cut]:
                        use(audio, row)
        except UnreadableAudio as error:
            return str(error)
        return None

    with single_threaded():
        faults = map_clips(visit_file, list(rows_of.items()), label, progress, portable)
    refuse_faults(root, dict(zip(rows_of, faults, strict=True)))
