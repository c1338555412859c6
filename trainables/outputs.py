"""Writes one seed's stage folder."""

import json
import platform
import time
from functools import cache
from importlib.metadata import version
from typing import Any

from asc.engine.hardware import describe
from trainables.inputs import Inputs
from trainables.stages import Member
from trainables.store import HISTORY, RECORD, StageRecord


@cache
def library_versions() -> dict[str, str]:
    names = ("scenesweep", "torch", "torchaudio", "ray", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


class Draft:
    def __init__(self, inputs: Inputs, member: Member) -> None:
        self.inputs, self.member = inputs, member
        self.folder = inputs.store.open_draft(member.key)
        self.started = time.time()
        self.seconds = 0.0

    def log(self, epoch: int, metrics: dict[str, float]) -> None:
        with (self.folder / HISTORY).open("a") as history:
            history.write(json.dumps({"epoch": epoch, "time": time.time(), **metrics}) + "\n")

    def publish(self, diverged: bool, results: dict[str, Any]) -> None:
        store, pack, parent = self.inputs.store, self.inputs.pack, self.member.parent
        record = StageRecord(
            **self.member.model_dump(),
            kind=pack.spec.kind,
            dataset=pack.dataset,
            settings=pack.spec.model_dump(mode="json", exclude={"kind"}),
            diverged=diverged or (parent is not None and store.record(parent).diverged),
            results=results,
            started=self.started,
            ended=time.time(),
            seconds=self.seconds,
            hardware=describe(self.inputs.backend.device),
            versions=library_versions(),
        )
        (self.folder / RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        store.publish(self.folder, store.stage(self.member.key))
