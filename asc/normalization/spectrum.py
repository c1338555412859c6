"""Spectrum correction (Kośmider, Interspeech 2020). `asc/features/correction.py` works out its gains."""

from asc.normalization.base import Array, Normalization


class SpectrumCorrection(Normalization):
    """Brings every device's mean log spectrum to the source's."""

    corrects_spectrum = True
    uses_deviation = False
    on_source = "none"


class SpectrumCorrectionToMean(Normalization):
    """Brings every device's mean log spectrum to the mean of all devices'."""

    corrects_spectrum = True
    uses_deviation = False

    def spectrum_shift(self, gaps: Array) -> Array:
        shift: Array = gaps.mean(axis=0)
        return shift
