"""The adapt stage."""

from asc.engine.training import Training
from asc.methods.adversarial import AdversarialAdaptation
from asc.methods.joint import JointAdaptation
from asc.models.network import Network
from asc.usercode import load_object
from trainables.inputs import Inputs
from trainables.stages import AdaptSpec, Pack, Work
from trainables.training import train_members


def adapt(pack: Pack, spec: AdaptSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    source, target, validation = inputs.source(), inputs.target(), inputs.validation()

    def start(model: Network, seed: int) -> Training:
        if spec.method_code:
            method = load_object(spec.adaptation, inputs.store.code(spec.method_code))
            return JointAdaptation(model, source, target, validation, method, spec.adapt, inputs.backend, seed)
        conditional = spec.adaptation == "CADA"
        return AdversarialAdaptation(model, source, target, validation, conditional, spec.adapt, inputs.backend, seed)

    return train_members(inputs, start)
