"""The finetune stage: on labelled clips alone, with pseudo-labels, or by consistency on unlabelled clips."""

from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.semi_supervised.base import PartlyLabelled
from asc.methods.supervised import Finetuning
from asc.models.weights import transfer
from trainables.specs import FinetuneSpec
from trainables.stages.inputs import Inputs, Make, Start


def finetuning(inputs: Inputs, spec: FinetuneSpec) -> Make:
    labelled, validation = inputs.source(), inputs.validation()
    method = spec.semi_supervised.plugin if spec.semi_supervised else None

    def make(start: Start, seed: int, backend: Backend) -> Training:
        model = inputs.fresh_model(seed)
        if spec.starts_from == "finetune":
            model.load_state_dict(start.weights)
        elif start.weights or spec.checkpoint:
            transfer(model, start.weights)
        if method is None:
            return Finetuning(model, labelled, validation, spec.finetune, backend, seed)
        pseudo_labels = None if start.pseudo_labels is None else start.pseudo_labels.to(backend.device)
        clips = PartlyLabelled(labelled, inputs.target(), validation, pseudo_labels)
        return method.build(model, clips, spec.finetune, backend, seed)

    return make
