"""Writes one seed's stage folder."""

import json
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from asc.engine.hardware import describe
from asc.engine.memory import peak_bytes
from trainables.node import library_versions
from trainables.stages.inputs import Inputs
from trainables.store.checkpoints import Progress, discard_checkpoint
from trainables.store.folders import HISTORY, RECORD, StageRecord, describe_files
from trainables.work import Headway, Member, Work


class Draft:
    def __init__(self, inputs: Inputs, member: Member, resumed: Progress | None = None) -> None:
        self.inputs, self.member = inputs, member
        inputs.store.discard_drafts(member.key)
        self.progress = resumed or Progress(
            device_type=inputs.backend.device.type, started=time.time(), seconds=0, history=[]
        )
        self.folder = inputs.store.open_draft(member.key, self.progress.started)
        if resumed:
            self._append(resumed.history)

    def log(self, epoch: int, metrics: dict[str, float]) -> None:
        finite = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self.progress.history.append({"epoch": epoch, "time": time.time(), **finite})
        self._append(self.progress.history[-1:])

    def publish(self, diverged: bool, results: dict[str, Any]) -> None:
        store, pack, parent, device = (
            self.inputs.store,
            self.inputs.pack,
            self.member.parent,
            self.inputs.backend.device,
        )
        record = StageRecord(
            **self.member.model_dump(),
            kind=pack.spec.kind,
            dataset=pack.dataset,
            settings=pack.spec.model_dump(mode="json", exclude={"kind"}),
            diverged=diverged or (parent is not None and store.record(parent).diverged),
            results=results,
            files=describe_files(self.folder),
            started=self.progress.started,
            ended=time.time(),
            seconds=self.progress.seconds,
            peak_gpu_bytes=peak_bytes(device),
            hardware=describe(device),
            versions=library_versions(),
        )
        (self.folder / RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        store.publish(self.folder, store.stage(self.member.key))
        discard_checkpoint(store, self.member.key)

    def _append(self, epochs: list[dict[str, float]]) -> None:
        with (self.folder / HISTORY).open("a") as history:
            history.writelines(json.dumps(epoch) + "\n" for epoch in epochs)


class Outcome(NamedTuple):
    diverged: bool
    results: dict[str, Any]


def one_by_one(inputs: Inputs, work: Callable[[Draft], Outcome]) -> Work:
    """Runs a stage that trains nothing, for each seed in turn."""
    for member in inputs.members:
        draft, clock = Draft(inputs, member), time.perf_counter()
        outcome = work(draft)
        draft.progress.seconds = time.perf_counter() - clock
        draft.publish(*outcome)
        yield Headway({member.key: 1}, inputs.notices)
