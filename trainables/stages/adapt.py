"""The adapt stage."""

from functools import partial

from asc.engine.agreement import MakeTraining
from asc.engine.backend import Backend
from asc.engine.training import Training, Weights
from asc.features.clips import Clips
from asc.methods.adaptation.base import Domains
from asc.methods.adaptation.joint import JointAdaptation
from asc.methods.catalogue import adaptation_entry
from asc.models.weights import SHARED_DOMAIN
from asc.usercode import load_object
from trainables.specs import AdaptSpec, Member, Pack, Work
from trainables.stages.inputs import Inputs
from trainables.stages.training import train_members


def adapt(pack: Pack, spec: AdaptSpec) -> Work:
    inputs, entry = Inputs(pack, spec.precision), adaptation_entry(spec.adaptation)
    method = (
        load_object(spec.adaptation, inputs.store.checked_code(spec.method_code)) if spec.method_code else entry.load()
    )
    training_class = partial(JointAdaptation, method) if entry.is_loss else method
    watched = {
        name: [inputs.clips({device: own}, spec.predict_each_epoch) for device, own in rows.items()]
        for name, rows in inputs.index.scored_rows.items()
        if spec.predict_each_epoch and any(rows.values())
    }
    separate = _separate(inputs, spec, entry.reads_test_audio) if entry.per_domain else {}
    domains = Domains(inputs.source(), inputs.target(), inputs.validation(), separate, watched)

    def make(pretrained: Weights, member: Member, backend: Backend) -> Training:
        model = inputs.fresh_model(member)
        model.load_state_dict(pretrained)
        training: Training = training_class(model, domains, spec.adapt, backend, member.seed)
        return training

    def prepare(member: Member) -> MakeTraining | None:
        pretrained = inputs.stored(member.parent)
        return None if pretrained is None else partial(make, pretrained, member)

    return train_members(inputs, prepare, watched=bool(watched))


def _separate(inputs: Inputs, spec: AdaptSpec, tested: bool) -> dict[str, Clips]:
    """Test clips once each and in their order, or target training clips, where unseen devices need the pool too."""
    index = inputs.index
    rows = index.test_rows if tested else index.target_rows
    targets = {device: own for device, own in rows.items() if device != index.source}
    alone = {
        device: inputs.clips({device: own}) for device, own in rows.items() if spec.per_device or device == index.source
    }
    return alone if tested and spec.per_device else alone | {SHARED_DOMAIN: inputs.clips(targets)}
