"""The values of `selection` and of `search.objective`."""

from asc.evaluation.rules import SelectionRule
from asc.plugins import Registry

RULES: Registry[SelectionRule] = Registry(
    "asc.evaluation",
    base="rules:SelectionRule",
    bundled={
        "source": "rules:ValidationAccuracy",
        "validation_accuracy": "rules:ValidationAccuracy",
        "validation_macro_accuracy": "rules:ValidationMacroAccuracy",
        "entropy": "rules:Entropy",
        "IM": "rules:InformationMaximisation",
        "SND": "rules:SoftNeighbourhoodDensity",
        "oracle": "rules:Oracle",
    },
)
