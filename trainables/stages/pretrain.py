"""The pretrain stage."""

from collections.abc import Iterator

import numpy as np
import torch

from asc.augment.chain import Augmentation
from asc.augment.mixstyle import FreqMixStyle
from asc.augment.mixup import Mixup
from asc.augment.modulation import SpectrumModulation, colours
from asc.augment.responses import ImpulseResponses
from asc.augment.specaugment import SpecAugment
from asc.engine.agreement import MakeTraining
from asc.methods.supervised import Pretraining
from trainables.specs import Member, Pack, PretrainSpec, Work
from trainables.stages.inputs import Inputs
from trainables.stages.training import train_members


def pretrain(pack: Pack, spec: PretrainSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    source, validation, augmentations = inputs.source(), inputs.validation(), list(_augmentations(inputs, spec))

    def prepare(member: Member) -> MakeTraining:
        return lambda backend: Pretraining(
            inputs.fresh_model(member), source, validation, spec.pretrain, backend, member.seed, augmentations
        )

    return train_members(inputs, prepare)


def _augmentations(inputs: Inputs, spec: PretrainSpec) -> Iterator[Augmentation]:
    """In the order in which they act."""
    settings, index, clips = spec.augment, inputs.index, len(inputs.index.source_labels)
    if settings.impulse_responses:
        copies = inputs.clips({index.source: index.copy_rows})
        yield ImpulseResponses(settings.impulse_probability, copies, len(copies) // clips)
    if settings.modulation:
        pairs = torch.tensor(index.pairs, device=inputs.backend.device)
        on_source = ~np.isin(np.arange(clips), index.other_devices)
        yield SpectrumModulation(
            settings.modulation_probability, colours(inputs.source().clips, pairs, spec.features.log), on_source
        )
    if settings.mixstyle:
        yield FreqMixStyle(settings.mixstyle_probability, settings.mixstyle_alpha)
    if settings.mixup:
        yield Mixup(settings.mixup_alpha)
    if settings.specaugment:
        yield SpecAugment(
            settings.specaugment_masks, settings.specaugment_width, (spec.features.bands, spec.features.frames)
        )
