"""The finetune stage: on labelled clips alone, with pseudo-labels, or by consistency on unlabelled clips."""

from functools import cache, partial

from safetensors.torch import load_file

from asc.engine.agreement import MakeTraining
from asc.engine.backend import Backend
from asc.engine.training import Training, Weights
from asc.features.clips import LabelledClips
from asc.methods.catalogue import CONSISTENCY
from asc.methods.finetuning import Finetuning, with_pseudo_labels
from asc.models.weights import transfer
from trainables.specs import FinetuneSpec, Member, Pack, Work
from trainables.stages.inputs import Inputs
from trainables.stages.training import train_members
from trainables.store.folders import PREDICTIONS


def finetune(pack: Pack, spec: FinetuneSpec) -> Work:
    inputs = Inputs(pack, spec.precision)
    labelled, validation = inputs.source(), inputs.validation()
    # A training either goes on from the last fine-tuned network, or puts a new head on pretrained weights.
    continues = spec.method != "none" and not spec.restart

    @cache
    def users_weights() -> Weights:
        checkpoint = spec.finetune.checkpoint
        return load_file(inputs.store.checked_weights(checkpoint)) if checkpoint else {}

    def starting_weights(member: Member) -> Weights | None:
        """Returns no tensors for a start from scratch, and None if the training that it starts from diverged."""
        if origin := inputs.store.ancestor(member.parent, "finetune" if continues else "pretrain"):
            return inputs.stored(origin)
        return users_weights()

    def make(weights: Weights, clips: LabelledClips, member: Member, backend: Backend) -> Training:
        model = inputs.fresh_model(member)
        if continues:
            model.load_state_dict(weights)
        elif weights:
            transfer(model, weights)
        if entry := CONSISTENCY.get(spec.method):
            training: Training = entry.load()(
                model, clips, inputs.target(), validation, spec.finetune, spec.consistency, backend, member.seed
            )
            return training
        return Finetuning(model, clips, validation, spec.finetune, backend, member.seed)

    def prepare(member: Member) -> MakeTraining | None:
        if (weights := starting_weights(member)) is None:
            return None
        clips = labelled
        if spec.method == "pseudo-label":
            if (guessed := inputs.stored(member.parent, PREDICTIONS)) is None:
                return None
            clips = with_pseudo_labels(labelled, inputs.target(), guessed["labels"].to(inputs.backend.device))
        return partial(make, weights, clips, member)

    return train_members(inputs, prepare)
