"""A folder of microphone impulse responses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asc.data.audio import read_cut
from asc.data.decoding import UnreadableAudio, open_audio
from asc.errors import InputError
from asc.settings import FeatureSettings


def read_responses(paths: Sequence[Path], settings: FeatureSettings) -> list[NDArray[np.float32]]:
    """Mono, at the feature rate and at their own level. What lies past the clip length could not be heard."""
    responses, faults = [], []
    for path in paths:
        try:
            with open_audio(path) as audio:
                responses.append(np.trim_zeros(read_cut(audio, 0, settings), "b"))
            faults += [] if len(responses[-1]) else [f"{path}: silent"]
        except UnreadableAudio as error:
            faults.append(f"{path}: {error}")
    if faults:
        raise InputError("augment.impulse_responses: these files cannot be used:", faults)
    return responses


def convolved(audio: NDArray[np.float32], response: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns the audio as heard through an impulse response, cut to the audio's length."""
    from scipy.signal import oaconvolve

    return np.asarray(oaconvolve(audio, response)[: len(audio)], np.float32)
