"""The finetune stage: on labelled clips alone, with pseudo-labels, or by consistency on unlabelled clips."""

from functools import partial

from torch import Tensor

from asc.engine.agreement import MakeTraining
from asc.engine.backend import Backend
from asc.engine.training import Training, Weights
from asc.methods.semi_supervised.base import PartlyLabelled
from asc.methods.supervised import Finetuning
from asc.models.weights import transfer
from trainables.specs import FinetuneSpec, Member, Pack, Work
from trainables.stages.inputs import Inputs
from trainables.stages.training import train_members
from trainables.store.folders import PREDICTIONS


def finetune(pack: Pack, spec: FinetuneSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    labelled, validation = inputs.source(), inputs.validation()
    method = spec.semi_supervised.plugin if spec.semi_supervised else None
    # A training either goes on from the last fine-tuned network, or puts a new head on pretrained weights.
    continues = spec.method != "none" and not spec.restart

    def starting_weights(member: Member) -> Weights | None:
        """Returns no tensors for a start from scratch, and None if the training that it starts from diverged."""
        if origin := inputs.store.ancestor(member.parent, "finetune" if continues else "pretrain"):
            return inputs.stored(origin)
        return inputs.users_weights

    def make(weights: Weights, pseudo_labels: Tensor | None, member: Member, backend: Backend) -> Training:
        model = inputs.fresh_model(member)
        if continues:
            model.load_state_dict(weights)
        elif weights or spec.checkpoint:
            transfer(model, weights)
        if method is None:
            return Finetuning(model, labelled, validation, spec.finetune, backend, member.seed)
        clips = PartlyLabelled(labelled, inputs.target(), validation, pseudo_labels)
        return method.build(model, clips, spec.finetune, backend, member.seed)

    def prepare(member: Member) -> MakeTraining | None:
        if (weights := starting_weights(member)) is None:
            return None
        pseudo_labels = None
        if method and method.labelling():
            if (guessed := inputs.stored(member.parent, PREDICTIONS)) is None:
                return None
            pseudo_labels = guessed["labels"].to(inputs.backend.device)
        return partial(make, weights, pseudo_labels, member)

    return train_members(inputs, prepare)
