"""A corpus's log-mels as one memory-mapped array, which the workers of a node share through the page cache."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from asc.data.audio import UnreadableAudio, open_audio, read_cut
from asc.data.corpus import Clip
from asc.data.health import refuse_faults
from asc.engine.hardware import single_threaded
from asc.features.logmel import LogMel
from asc.features.moments import clip_moments
from asc.parallel import Progress, map_clips
from asc.settings import FeatureSettings


def extract(root: Path, clips: list[Clip], settings: FeatureSettings, folder: Path, progress: Progress) -> None:
    """Write `logmel.npy` (clips × bands × frames) and each clip's `moments.npy`, in the order of `clips`."""
    log_mel = LogMel(settings)
    shape = (len(clips), settings.bands, settings.frames)
    header_bytes = np.lib.format.open_memmap(folder / "logmel.npy", "w+", np.float32, shape).offset
    moments = np.empty((len(clips), 2, settings.bands))
    rows_of = defaultdict(list)
    for row, clip in enumerate(clips):
        rows_of[clip.path].append(row)

    def extract_file(path: str) -> str | None:
        try:
            with open_audio(root / path) as audio:
                for row in sorted(rows_of[path], key=lambda row: clips[row].cut):
                    features = log_mel(read_cut(audio, clips[row].cut, settings))
                    moments[row] = clip_moments(features)
                    # Writing through the map would keep every page in this process's memory.
                    if os.pwrite(file.fileno(), features.data, header_bytes + row * features.nbytes) < features.nbytes:
                        raise OSError(f"The disk that holds {folder} is full.")
        except UnreadableAudio as error:
            return str(error)
        return None

    with single_threaded(), (folder / "logmel.npy").open("r+b") as file:
        faults = map_clips(extract_file, list(rows_of), "Extracting log-mels", progress)
    refuse_faults(root, dict(zip(rows_of, faults, strict=True)))
    np.save(folder / "moments.npy", moments)


def load_features(folder: Path, device: torch.device) -> torch.Tensor:
    # Copy-on-write, because torch warns about arrays that it cannot write to.
    return torch.from_numpy(np.load(folder / "logmel.npy", mmap_mode="c")).to(device)
