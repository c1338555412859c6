"""The pretrain stage."""

from functools import partial

from asc.augment.base import PretrainingClips
from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.supervised import Pretraining
from asc.models.weights import transfer
from trainables.specs import Member, Pack, PretrainSpec, Work
from trainables.stages.inputs import Inputs
from trainables.stages.training import train_members


def pretrain(pack: Pack, spec: PretrainSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    index, source, validation = inputs.index, inputs.source(), inputs.validation()
    copies = inputs.clips({index.source: index.copy_rows})
    clips = PretrainingClips(source.clips, spec.features, len(index.classes), index.pairs, index.other_devices, copies)
    augmentations = [choice.plugin.build(clips) for choice in spec.augmentations]

    def make(member: Member, backend: Backend) -> Training:
        model = inputs.fresh_model(member)
        if spec.checkpoint:
            transfer(model, inputs.users_weights)
        return Pretraining(model, source, validation, spec.pretrain, backend, member.seed, augmentations)

    return train_members(inputs, lambda member: partial(make, member))
