"""The pseudolabel stage: a class for each unlabelled training clip that the model is sure enough of."""

from safetensors.torch import save

from asc.methods.semi_supervised.pseudo_labels import REJECTED, pseudo_labels
from trainables.specs import PseudoLabelSpec
from trainables.stages.inputs import Inputs
from trainables.stages.outputs import Draft, Outcome, one_by_one
from trainables.store.folders import PREDICTIONS
from trainables.work import Pack, Work


def pseudolabel(pack: Pack, spec: PseudoLabelSpec) -> Work:
    inputs = Inputs(pack, "fp32")

    def label(draft: Draft) -> Outcome:
        if (probabilities := inputs.predict(draft.member, inputs.index.target_rows)) is None:
            return Outcome(diverged=True, results={})
        labels = pseudo_labels(probabilities, spec.threshold)
        (draft.folder / PREDICTIONS).write_bytes(save({"labels": labels, "probabilities": probabilities}))
        return Outcome(diverged=False, results={"accepted": int((labels != REJECTED).sum()), "unlabelled": len(labels)})

    return one_by_one(inputs, label)
