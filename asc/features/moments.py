"""Moment normalisation and matching (Olvera, Vincent and Gasso, ICASSP 2022), as an affine map per device and band."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asc.settings import Treatment

Array = NDArray[np.float64]
MIN_DEVIATION = 1e-8


class Moments(NamedTuple):
    mean: Array
    deviation: Array


class Affine(NamedTuple):
    """x → (x − centre)·scale + offset. Subtracting first keeps a constant band exact under a huge scale."""

    centre: Array
    scale: Array
    offset: Array


def clip_moments(features: NDArray[np.float32]) -> Array:
    """Each band's mean and variance (divisor n) over time. The moments of any set of clips follow from these."""
    return np.stack([features.mean(axis=1, dtype=np.float64), features.var(axis=1, dtype=np.float64)])


@dataclass(frozen=True)
class Statistics:
    """The `clip_moments` of every device's training clips."""

    clips: Mapping[str, Array]
    frames: int
    source: str

    def of(self, *devices: str) -> Moments:
        clips = np.concatenate([self.clips[device] for device in devices])
        values = len(clips) * self.frames
        variance = (clips[:, 1].mean(axis=0) + clips[:, 0].var(axis=0)) * values / (values - 1)
        return Moments(clips[:, 0].mean(axis=0), np.maximum(np.sqrt(variance), MIN_DEVIATION))

    def affine(self, treatment: Treatment, device: str) -> Affine:
        if not treatment.standardize:
            return self._transform(treatment, device)
        mean, deviation = self.of(*self.clips)
        shift, divisor = np.stack([mean, np.zeros_like(mean)]), np.stack([deviation, deviation**2])
        standardised = {name: (clips - shift) / divisor for name, clips in self.clips.items()}
        then = Statistics(standardised, self.frames, self.source)._transform(treatment, device)
        return Affine(mean + then.centre * deviation, then.scale / deviation, then.offset)

    def _transform(self, treatment: Treatment, device: str) -> Affine:
        source = self.of(self.source)
        zero, one = np.zeros_like(source.mean), np.ones_like(source.mean)
        normalization = (treatment.of_source() if device == self.source else treatment).normalization
        if normalization == "none":
            return Affine(zero, one, zero)
        mean, deviation = source if device == self.source else self._of_target(treatment, device)
        return {
            "MN": Affine(mean, one, zero),
            "MVN": Affine(mean, 1 / deviation, zero),
            "MM": Affine(mean, one, source.mean),
            "MVM": Affine(mean, source.deviation / deviation, source.mean),
            "MNVM": Affine(mean, source.deviation / deviation, zero),
        }[normalization]

    def _of_target(self, treatment: Treatment, device: str) -> Moments:
        # An unseen device has only test audio, which must not shape the model, so it takes the shared moments.
        if treatment.setting == "dependent" and device in self.clips:
            return self.of(device)
        targets = [name for name in self.clips if name != self.source]
        mean, deviation = np.mean([self.of(name) for name in targets], axis=0)
        return Moments(mean, self.of(*targets).deviation if treatment.deviation == "pooled" else deviation)
