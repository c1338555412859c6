"""Each device's moments by band, and the affine map that a treatment makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asc.normalization.base import Affine, Array, Moments
from asc.normalization.treatment import Treatment

MIN_DEVIATION = 1e-8


def clip_moments(features: NDArray[np.float32]) -> Array:
    """Each band's mean and variance (divisor n) over time. The moments of any set of clips follow from these."""
    return np.stack([features.mean(axis=1, dtype=np.float64), features.var(axis=1, dtype=np.float64)])


class Summary(NamedTuple):
    """A set of clips: each band's mean and variance (divisor n) over all their frames."""

    clips: int
    mean: Array
    variance: Array


def summarise(moments: Array, clips: Sequence[int] | None = None) -> Summary:
    """Pool rows of `clip_moments`, each standing for one clip or for as many as `clips` says."""
    mean = np.average(moments[:, 0], axis=0, weights=clips)
    variance = np.average(moments[:, 1] + (moments[:, 0] - mean) ** 2, axis=0, weights=clips)
    return Summary(sum(clips) if clips else len(moments), mean, variance)


@dataclass(frozen=True)
class Statistics:
    """The moments of every device's training clips."""

    devices: Mapping[str, Summary]
    frames: int
    source: str

    def affine(self, treatment: Treatment, device: str, own: Summary | None = None) -> Array:
        """Returns a device's centre, scale and offset, as 3 × bands.

        `own` gives the moments of a target device that training never saw.
        """
        if not treatment.standardize:
            return self._transform(treatment, device, own)
        mean, deviation = self._moments(*self.devices.values())

        def standardised(summary: Summary) -> Summary:
            return Summary(summary.clips, (summary.mean - mean) / deviation, summary.variance / deviation**2)

        scaled = replace(self, devices={name: standardised(summary) for name, summary in self.devices.items()})
        centre, scale, offset = scaled._transform(treatment, device, standardised(own) if own else None)
        return np.array([mean + centre * deviation, scale / deviation, offset])

    def _moments(self, *summaries: Summary) -> Moments:
        clips, mean, variance = summarise(np.array([one[1:] for one in summaries]), [one.clips for one in summaries])
        values = clips * self.frames
        return Moments(mean, np.maximum(np.sqrt(variance * values / (values - 1)), MIN_DEVIATION))

    def _transform(self, treatment: Treatment, device: str, own: Summary | None) -> Array:
        source, affine = self._moments(self.devices[self.source]), Affine()
        if device == self.source:
            treatment = treatment.of_source()
        if treatment.uses_statistics:
            if device == self.source or treatment.setting == "dependent":
                own = own or self.devices.get(device)
            # An unseen device has only test audio, which must not shape the model, so it takes the shared moments.
            affine = treatment.choice.plugin.affine(self._moments(own) if own else self._shared(treatment), source)
        return np.array([np.broadcast_to(part, source.mean.shape) for part in affine], np.float64)

    def _shared(self, treatment: Treatment) -> Moments:
        targets = [summary for name, summary in self.devices.items() if name != self.source]
        mean, deviation = np.mean([self._moments(target) for target in targets], axis=0)
        return Moments(mean, self._moments(*targets).deviation if treatment.deviation == "pooled" else deviation)
