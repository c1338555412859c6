"""The switches of the section `augment`, in the order in which the augmentations act."""

from dataclasses import replace
from typing import TYPE_CHECKING

from asc.plugins import Registry

if TYPE_CHECKING:
    from asc.augment.base import AugmentationSettings

AUGMENTATIONS: "Registry[AugmentationSettings]" = Registry(
    "asc.augment",
    base="base:AugmentationSettings",
    wrapper="user_augmentation:UserAugmentationSettings",
    bundled={
        "impulse_responses": "responses:ImpulseResponseSettings",
        "modulation": "modulation:ModulationSettings",
        "shift": "shift:ShiftSettings",
        "frequency_mask": "frequency_mask:FrequencyMaskSettings",
        "mixstyle": "mixstyle:MixStyleSettings",
        "mixup": "mixup:MixupSettings",
        "specaugment": "specaugment:SpecAugmentSettings",
    },
)
CUSTOM_AUGMENTATIONS = replace(AUGMENTATIONS, bundled={})
"""The values of `augment.custom`, which acts after the others."""
