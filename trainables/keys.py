"""What a stage's key holds of its spec.

A key holds the settings of the plug-ins that the stage runs, and no others. Workspace format 1 also hashes a fixed
value for some of the others. Those are listed here and never change, so that a stored stage keeps its name.
"""

from collections.abc import Iterable
from typing import Any

from asc.plugins import Choice, Values
from trainables.specs import AdaptSpec, FinetuneSpec, LabelledSpec, ScoringSpec, Spec

FILLERS: dict[str, Values] = {
    "model": {"width": 1.0, "hidden": 256, "dropout": 0.25, "pool": 3},
    "adapt": {"lr": 5e-5, "batch": 16, "epochs": 300, "warmup": 115, "critic_steps": 4, "critic_hidden": 256}
    | {"clip": 0.01, "source_weight": 1.0},
    "consistency": {"ratio": 7, "weight": None, "threshold": 0.95, "teacher_decay": 0.999},
    "augment": {"impulse_responses": None, "impulse_probability": 0.4, "impulse_copies": 8}
    | {"modulation": False, "modulation_probability": 12 / 13}
    | {"mixstyle": False, "mixstyle_probability": 0.8, "mixstyle_alpha": 0.4, "mixup": False, "mixup_alpha": 0.3}
    | {"specaugment": False, "specaugment_masks": 2, "specaugment_width": 2},
}
HASHED_AS = {"predict_each_epoch": "watch"}


def key_content(spec: Spec) -> dict[str, Any]:
    content = spec.hashed()
    for section, choices in _plugin_sections(spec).items():
        if section in content:
            content[section] = FILLERS.get(section, {}) | _without_omitted(content[section], choices)
    if versions := {choice.name: version for choice in spec.choices if (version := choice.plugin_class.version) != 1}:
        content["versions"] = versions
    return {HASHED_AS.get(name, name): value for name, value in content.items()}


def _plugin_sections(spec: Spec) -> dict[str, list[Choice[Any]]]:
    """Returns the fields of a spec that hold plug-ins' settings, each with those plug-ins."""
    sections: dict[str, list[Choice[Any]]] = {"model": [spec.blueprint.network, spec.blueprint.norm]}
    match spec:
        case LabelledSpec():
            sections["augment"] = [*spec.augmentations]
        case AdaptSpec():
            sections["adapt"] = [spec.method]
        case FinetuneSpec():
            sections["consistency"] = [spec.semi_supervised] if spec.semi_supervised else []
        case ScoringSpec() if spec.rule:
            sections["rule_settings"] = [spec.rule]
    return sections


def _without_omitted(values: Values, choices: Iterable[Choice[Any]]) -> Values:
    for choice in choices:
        values = choice.plugin_class.without_omitted(values)
    return values
