"""What the training stages share: a lane and a draft per seed, checkpoints, and each seed published as it ends."""

import gc
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from safetensors.torch import save

from asc.engine.acceleration import Chooser, Reasons, explain
from asc.engine.agreement import MakeTraining
from asc.engine.lanes import Lane, open_lane
from asc.engine.pack import PAUSE_SECONDS, Epoch, train_pack
from asc.engine.state import load_state, save_state
from trainables.specs import AdaptSpec, FinetuneSpec, LabelledSpec
from trainables.stages.admission import MemoryBudget
from trainables.stages.inputs import Inputs, Make
from trainables.stages.making import maker
from trainables.stages.outputs import Draft
from trainables.store.checkpoints import (
    Progress,
    discard_checkpoint,
    keep_predictions,
    load_checkpoint,
    save_checkpoint,
    stacked_predictions,
)
from trainables.store.folders import PREDICTIONS, WEIGHTS, latest_values
from trainables.work import Headway, Member, Pack, Work

DIVERGED_COMPILED = "a seed diverged, so it trains again without the compiler to rule out a miscompiled step"


@dataclass
class Seed:
    draft: Draft
    lane: Lane


@dataclass
class PackTraining:
    inputs: Inputs
    make: Make
    watched: bool
    """Whether each seed predicts after every epoch."""
    chooser: Chooser
    waiting: deque[Member]
    ruled_out: dict[str, Reasons] = field(default_factory=dict)
    """The ways in which a seed must not be trained again, by its key."""

    def train_wave(self) -> Work:
        clock = saved = time.monotonic()
        seeds = self._admit()
        running = dict(enumerate(seeds))

        def checkpoint() -> None:
            for seed in running.values():
                save_checkpoint(self.inputs.store, seed.draft.member.key, seed.draft.progress, save_state(seed.lane))

        for epochs in train_pack([seed.lane for seed in seeds]):
            previous, clock = clock, time.monotonic()
            for seed in running.values():
                seed.draft.progress.seconds += (clock - previous) / len(running)
            for epoch in epochs:
                self._record(running[epoch.lane].draft, epoch)
                if epoch.finished:
                    self._finish(running.pop(epoch.lane).draft, epoch, len(seeds))
            if clock + PAUSE_SECONDS >= saved + self.inputs.pack.checkpoint_seconds:
                checkpoint()
                saved = clock
            try:
                yield Headway(
                    {seed.draft.member.key: seed.lane.training.epoch for seed in seeds},
                    self.inputs.notices,
                    {seed.draft.member.key: latest_values(seed.draft.progress.history) for seed in seeds},
                )
            except GeneratorExit:
                # The run is being stopped.
                checkpoint()
                raise

    def _admit(self) -> list[Seed]:
        inputs, seeds, budget = self.inputs, [], None
        while self.waiting:
            member = self.waiting.popleft()
            if (start := inputs.start_of(member)) is None:
                Draft(inputs, member).publish(diverged=True, results={"epochs": 0})
                continue
            make = partial(self.make, start, member.seed)
            if inputs.pack.gpus and budget is None:
                # The trial comes first, since the libraries keep some of the memory that it takes.
                self.chooser.choose(make, self.ruled_out.get(member.key, {}))
                budget = MemoryBudget(inputs.pack.gpus, partial(make, inputs.backend), inputs.source().clips)
            seeds.append(self._open(member, make))
            if budget and not budget.has_room_after(seeds[-1].lane):
                break
        return seeds

    def _open(self, member: Member, make: MakeTraining) -> Seed:
        inputs = self.inputs
        saved = load_checkpoint(inputs.store, member.key, inputs.backend.device.type, self.watched)
        progress, state = saved or (None, None)
        ruled_out = self._faster_than(progress) if progress else self.ruled_out.get(member.key, {})
        backend, reasons = self.chooser.choose(make, ruled_out)
        resumes = progress is not None and progress.acceleration == backend.acceleration
        seed = Seed(Draft(inputs, member, progress if resumes else None), open_lane(make(backend)))
        if resumes and state:
            load_state(seed.lane, state)
        seed.draft.progress.acceleration, seed.draft.progress.stepped_down = backend.acceleration, reasons
        if reasons:
            inputs.notices.add(f"Some trainings run {backend.acceleration}, which is slower. {explain(reasons)}")
        return seed

    def _faster_than(self, resumed: Progress) -> Reasons:
        """A seed goes on in the way that it began in, so that its bits are those of an unbroken run."""
        allowed = self.chooser.allowed
        faster = allowed[: allowed.index(resumed.acceleration)] if resumed.acceleration in allowed else ()
        return {way: resumed.stepped_down.get(way, f"its checkpoint ran {resumed.acceleration}") for way in faster}

    def _record(self, draft: Draft, epoch: Epoch) -> None:
        draft.log(epoch.number, epoch.metrics)
        if epoch.predictions:
            keep_predictions(self.inputs.store, draft.member.key, draft.progress, epoch.predictions)

    def _finish(self, draft: Draft, epoch: Epoch, pack_size: int) -> None:
        store, member, progress = self.inputs.store, draft.member, draft.progress
        if epoch.diverged and progress.acceleration == "compiled" and self.chooser.allowed[-1] != "compiled":
            discard_checkpoint(store, member.key)
            self.ruled_out[member.key] = {"compiled": DIVERGED_COMPILED}
            self.waiting.append(member)
            return
        if epoch.weights is not None:
            (draft.folder / WEIGHTS).write_bytes(save(epoch.weights))
        if progress.predictions:
            (draft.folder / PREDICTIONS).write_bytes(save(stacked_predictions(store, member.key, progress)))
        how = progress.model_dump(include={"acceleration", "stepped_down"})
        draft.publish(epoch.diverged, {"epochs": epoch.number, "pack": pack_size, **how})


def train(pack: Pack, spec: LabelledSpec | AdaptSpec | FinetuneSpec) -> Work:
    """Seeds that the GPU's memory cannot hold at once wait for a next wave."""
    inputs = Inputs(pack, spec.precision)
    watched = isinstance(spec, AdaptSpec) and spec.predict_each_epoch is not None
    chooser = Chooser(inputs.backend, pack.accelerations)
    training = PackTraining(inputs, maker(inputs), watched, chooser, deque(inputs.members))
    while training.waiting:
        yield from training.train_wave()
        if training.waiting:
            gc.collect()
