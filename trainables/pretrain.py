"""The pretrain stage."""

from collections.abc import Iterator

from asc.methods.pretraining import Pretraining
from trainables.inputs import Inputs
from trainables.stages import Pack, PretrainSpec
from trainables.training import train_members


def pretrain(pack: Pack, spec: PretrainSpec) -> Iterator[dict[str, int]]:
    inputs = Inputs(pack, spec.precision)
    source, validation = inputs.source(), inputs.validation()
    return train_members(
        inputs, lambda model, seed: Pretraining(model, source, validation, spec.pretrain, inputs.backend, seed)
    )
