"""What the training stages share: a lane and a draft per seed, each published as soon as its seed ends."""

import time
from collections.abc import Callable, Iterator

from safetensors.torch import save

from asc.engine.lanes import open_lane
from asc.engine.pack import train_pack
from asc.engine.training import Training
from asc.models.network import Network
from trainables.inputs import Inputs
from trainables.outputs import Draft
from trainables.store import WEIGHTS


def train_members(inputs: Inputs, start: Callable[[Network, int], Training]) -> Iterator[dict[str, int]]:
    """Yield, after each epoch, how many epochs each seed has behind it."""
    clock = time.perf_counter()
    drafts, lanes = [], []
    for member in inputs.pack.members:
        draft, model = Draft(inputs, member), inputs.model(member)
        if model is None:
            draft.publish(diverged=True, results={"epochs": 0})
        else:
            drafts.append(draft)
            lanes.append(open_lane(start(model, member.seed)))

    for epochs in train_pack(lanes):
        previous, clock = clock, time.perf_counter()
        for epoch in epochs:
            draft = drafts[epoch.lane]
            draft.seconds += (clock - previous) / len(epochs)
            draft.log(epoch.number, epoch.metrics)
            if epoch.weights is not None:
                (draft.folder / WEIGHTS).write_bytes(save(epoch.weights))
            if epoch.finished:
                draft.publish(
                    epoch.diverged, {"epochs": epoch.number, "pack": len(lanes), "captured": inputs.backend.accelerated}
                )
        yield {drafts[epoch.lane].member.key: epoch.number for epoch in epochs}
