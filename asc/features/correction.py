"""Spectrum correction: a gain per device and STFT bin, so that all devices have one mean log spectrum.

Kośmider, "Spectrum Correction: Acoustic Scene Classification with Mismatched Recording Devices", Interspeech 2020.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from asc.normalization.treatment import Treatment

Array = NDArray[np.float64]
CORRECTION_FILE = "correction.json"


class Correction(BaseModel):
    """Natural logarithms, by STFT bin."""

    reference: list[float]
    gains: dict[str, list[float]]
    shared_gain: list[float]
    """For every device that has none of its own."""

    @staticmethod
    def fit(
        spectra: Mapping[str, Array], pairs: Mapping[str, Sequence[tuple[int, int]]], source: str, treatment: Treatment
    ) -> "Correction":
        """`spectra` holds each device's training clips, and `pairs` the parallel ones: a source clip, then its own."""
        gaps = {}
        for device, own in spectra.items():
            ours, theirs = np.array(pairs[device]).T if pairs.get(device) else (slice(None), slice(None))
            gaps[device] = spectra[source][ours].mean(axis=0) - own[theirs].mean(axis=0)
        shift = treatment.choice.plugin.spectrum_shift(np.array(list(gaps.values())))
        separate = list(gaps) if treatment.setting == "dependent" else [source]
        return Correction(
            reference=(spectra[source].mean(axis=0) - shift).tolist(),
            gains={device: (gaps[device] - shift).tolist() for device in separate},
            shared_gain=(np.mean([gap for device, gap in gaps.items() if device != source], axis=0) - shift).tolist(),
        )

    @staticmethod
    def load(folder: Path) -> "Correction":
        return Correction.model_validate_json((folder / CORRECTION_FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / CORRECTION_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def log_gain(self, device: str) -> Array:
        return np.array(self.gains.get(device, self.shared_gain))
