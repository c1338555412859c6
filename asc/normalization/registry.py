"""The values of `normalization`."""

from asc.normalization.base import Normalization
from asc.plugins import Registry

NORMALIZATIONS: Registry[Normalization] = Registry(
    "asc.normalization",
    base="base:Normalization",
    bundled={
        "none": "base:NoNormalization",
        "MN": "moments:MN",
        "MVN": "moments:MVN",
        "MM": "moments:MM",
        "MVM": "moments:MVM",
        "MNVM": "moments:MNVM",
        "SC": "spectrum:SpectrumCorrection",
        "SC-mean": "spectrum:SpectrumCorrectionToMean",
        "ResNorm": "frequency:ResNorm",
        "RFN": "frequency:RFN",
    },
)
