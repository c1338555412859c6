"""The teach stage: one seed's logits for the labelled training clips, which all its students share."""

import torch
from safetensors.torch import save

from trainables.specs import TeachSpec
from trainables.stages.inputs import Inputs
from trainables.stages.outputs import Draft, Outcome, one_by_one
from trainables.store.folders import PREDICTIONS
from trainables.work import Pack, Work


def teach(pack: Pack, spec: TeachSpec) -> Work:
    inputs = Inputs(pack, "fp32")
    labelled, places = inputs.index.rows[inputs.index.source], inputs.index.device_places
    # A teacher may have a network for each device.
    rows = {device: [labelled[place] for place in device_places] for device, device_places in places.items()}
    in_training_order = torch.tensor([place for device_places in places.values() for place in device_places]).argsort()

    def run_teacher(draft: Draft) -> Outcome:
        weights = inputs.stored(draft.member.parent)
        logits = None if weights is None else inputs.run(inputs.fresh_model(draft.member.seed), weights, rows).cpu()
        if logits is None or not logits.isfinite().all():
            return Outcome(diverged=True, results={})
        (draft.folder / PREDICTIONS).write_bytes(save({"logits": logits[in_training_order]}))
        return Outcome(diverged=False, results={})

    return one_by_one(inputs, run_teacher)
