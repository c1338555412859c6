"""The adapt stage."""

from dataclasses import replace

from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.errors import InputError
from asc.features.clips import Clips
from asc.methods.adaptation.base import Domains
from asc.models.weights import SHARED_DOMAIN
from trainables.specs import AdaptSpec
from trainables.stages.inputs import Inputs, Make, Start


def adaptation(inputs: Inputs, spec: AdaptSpec) -> Make:
    method, source = spec.method.plugin, inputs.source()
    watched = {
        name: [inputs.clips({device: own}, spec.predict_each_epoch) for device, own in rows.items()]
        for name, rows in inputs.index.scored_rows.items()
        if spec.predict_each_epoch and any(rows.values())
    }
    separate = _separate(inputs, spec, method.reads_test_audio) if method.per_domain else {}
    target_rows = inputs.index.target_rows if method.reads_target else {}
    target = inputs.clips(target_rows) if target_rows else source.clips.subset(source.labels[:0])
    device_ids = [number for number, rows in enumerate(target_rows.values(), 1) for _ in rows]
    domains = Domains(source, target, source.labels.new_tensor(device_ids), inputs.validation(), separate, watched)
    if method.reads_target_labels:
        domains = _with_target_labels(domains, inputs.index.target_labels)

    def make(start: Start, seed: int, backend: Backend) -> Training:
        model = inputs.fresh_model(seed)
        model.load_state_dict(start.weights)
        if lacking := method.network_problem(model):
            raise InputError(f"{spec.adaptation} needs {lacking}, which {spec.model['name']} lacks.")
        return method.build(model, domains, backend, seed)

    return make


def _with_target_labels(domains: Domains, given: list[int]) -> Domains:
    """Keeps only the target clips that have a label."""
    labels = domains.source.labels.new_tensor(given)
    (known,) = (labels >= 0).nonzero(as_tuple=True)
    device_ids = domains.target_device_ids[known]
    return replace(
        domains, target=domains.target.subset(known), target_device_ids=device_ids, target_labels=labels[known]
    )


def _separate(inputs: Inputs, spec: AdaptSpec, tested: bool) -> dict[str, Clips]:
    """Returns each domain's clips for a method that fits the domains apart.

    Test clips come once each, and in their order. Training clips also come pooled, which is what unseen devices get.
    """
    index = inputs.index
    predicted = index.all_validation_rows if spec.on_validation else index.test_rows
    rows = predicted if tested else index.target_rows
    targets = {device: own for device, own in rows.items() if device != index.source}
    alone = {
        device: inputs.clips({device: own}) for device, own in rows.items() if spec.per_device or device == index.source
    }
    return alone if tested and spec.per_device else alone | {SHARED_DOMAIN: inputs.clips(targets)}
