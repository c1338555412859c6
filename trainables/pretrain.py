"""The pretrain stage."""

from asc.methods.pretraining import Pretraining
from trainables.inputs import Inputs
from trainables.stages import Pack, PretrainSpec, Work
from trainables.training import train_members


def pretrain(pack: Pack, spec: PretrainSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    source, validation = inputs.source(), inputs.validation()
    return train_members(
        inputs, lambda model, seed: Pretraining(model, source, validation, spec.pretrain, inputs.backend, seed)
    )
