"""A corpus's log-mels as one memory-mapped array, which the workers of a node share through the page cache."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from asc.data.audio import UnreadableAudio, open_audio, read_cut
from asc.data.corpus import Clip
from asc.data.health import refuse_faults
from asc.data.responses import convolved
from asc.features.correction import Correction
from asc.features.logmel import Floats, LogMel
from asc.features.moments import clip_moments
from asc.parallel import Progress, map_clips, single_threaded
from asc.settings import FeatureSettings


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

    def write(row: int, audio: Floats) -> None:
        features = log_mel(
            convolved(audio, responses[row]) if row in responses else audio, gains.get(clips[row].device)
        )
        # Writing through a map would keep every page in this process's memory.
        of_clip: list[NDArray[np.floating]] = [features, clip_moments(features)]
        for file, start, array in zip(files, header_bytes, of_clip, strict=True):
            if os.pwrite(file.fileno(), array.data, start + row * array.nbytes) < array.nbytes:
                raise OSError(f"The disk that holds {folder} is full.")

    with ExitStack() as stack:
        files = [stack.enter_context((folder / name).open("r+b")) for name in arrays]
        _visit(root, clips, settings, write, "Extracting log-mels", progress)


def log_spectra(root: Path, clips: list[Clip], settings: FeatureSettings, progress: Progress) -> NDArray[np.float64]:
    """Clips × STFT bins."""
    log_mel, spectra = LogMel(settings), np.empty((len(clips), settings.fft // 2 + 1))

    def measure(row: int, audio: Floats) -> None:
        spectra[row] = log_mel.log_spectrum(audio)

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
    use: Callable[[int, Floats], None],
    label: str,
    progress: Progress,
) -> None:
    """Hand each clip's audio to `use`, with its place. A file is decoded once, however many rows it fills."""
    rows_of: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, clip in enumerate(clips):
        rows_of[clip.path][clip.cut].append(row)

    def visit_file(path: str) -> str | None:
        # Each thread has a limit of its own, and would otherwise start a team of threads for each logarithm.
        torch.set_num_threads(1)
        try:
            with open_audio(root / path) as file:
                for cut, rows in sorted(rows_of[path].items()):
                    audio = read_cut(file, cut, settings)
                    for row in rows:
                        use(row, audio)
        except UnreadableAudio as error:
            return str(error)
        return None

    with single_threaded():
        faults = map_clips(visit_file, list(rows_of), label, progress)
    refuse_faults(root, dict(zip(rows_of, faults, strict=True)))
