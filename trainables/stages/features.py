"""Puts a feature cache where a worker's steps can read it."""

import gc
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from asc.engine.memory import free_bytes, in_host_memory
from asc.features.cache import load_features

# The rest of the card is for the seeds.
LARGEST_SHARE_OF_CARD = 0.5


class Features(NamedTuple):
    values: torch.Tensor
    fed_from_host: bool = False


_on_gpu: dict[Path, Features] = {}
"""A reused worker keeps the last cache that it loaded, and no other."""


def features_for(folder: Path, gpus: float) -> Features:
    """`gpus` is the worker's share of a GPU, or 0 on a CPU."""
    if not gpus:
        return Features(torch.from_numpy(load_features(folder)))
    if folder not in _on_gpu:
        _on_gpu.clear()
        gc.collect()
        array = load_features(folder)
        if array.nbytes > LARGEST_SHARE_OF_CARD * free_bytes(gpus):
            if array.nbytes > (available := psutil.virtual_memory().available):
                raise MemoryError(
                    f"The features need {array.nbytes / 1e9:.1f} GB, which is too much for the GPU, and the host has "
                    f"{available / 1e9:.1f} GB available."
                )
            _on_gpu[folder] = Features(in_host_memory(array), fed_from_host=True)
        else:
            _on_gpu[folder] = Features(torch.from_numpy(array).cuda())
    return _on_gpu[folder]
