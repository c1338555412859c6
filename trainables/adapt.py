"""The adapt stage."""

from collections.abc import Iterator

from asc.methods.adversarial import AdversarialAdaptation
from trainables.inputs import Inputs
from trainables.stages import AdaptSpec, Pack
from trainables.training import train_members


def adapt(pack: Pack, spec: AdaptSpec) -> Iterator[dict[str, int]]:
    inputs = Inputs(pack, spec.precision)
    source, target, validation = inputs.source(), inputs.target(), inputs.validation()
    conditional = spec.adaptation == "CADA"
    return train_members(
        inputs,
        lambda model, seed: AdversarialAdaptation(
            model, source, target, validation, conditional, spec.adapt, inputs.backend, seed
        ),
    )
