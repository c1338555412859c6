"""Moment normalisation and moment matching (Olvera, Vincent and Gasso, ICASSP 2022)."""

from asc.normalization.base import Affine, Moments, Normalization


class MN(Normalization):
    """Mean normalisation gives every device a mean of zero."""

    uses_deviation = False

    def affine(self, device: Moments, source: Moments) -> Affine:
        return Affine(device.mean)


class MVN(Normalization):
    """Mean and variance normalisation gives every device a mean of zero and a variance of one."""

    def affine(self, device: Moments, source: Moments) -> Affine:
        return Affine(device.mean, 1 / device.deviation)


class MM(Normalization):
    """Mean matching gives every device the source's mean."""

    uses_deviation = False
    on_source = "none"

    def affine(self, device: Moments, source: Moments) -> Affine:
        return Affine(device.mean, offset=source.mean)


class MVM(Normalization):
    """Mean and variance matching gives every device the source's mean and variance."""

    on_source = "none"

    def affine(self, device: Moments, source: Moments) -> Affine:
        return Affine(device.mean, source.deviation / device.deviation, source.mean)


class MNVM(Normalization):
    """Mean normalisation with variance matching gives every device a mean of zero and the source's variance."""

    on_source = "MN"

    def affine(self, device: Moments, source: Moments) -> Affine:
        return Affine(device.mean, source.deviation / device.deviation)
