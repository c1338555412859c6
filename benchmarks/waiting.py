"""A trainable whose stages wait instead of training."""

import os
import sys
import time
from pathlib import Path

from trainables.pack import PackTrial
from trainables.store.folders import RECORD, StageRecord, Store
from trainables.work import Headway, Pack, Work


def waiting_trial(seconds: dict[str, float], processes: int) -> type[PackTrial]:
    """No stage starts until this many workers have: on one small machine they start one after another."""

    class WaitingTrial(PackTrial):
        def start(self, pack: Pack) -> Work:
            store, marker = Store(Path(pack.store)), Path(pack.marker)
            (marker / f"{os.getpid()}.worker").touch()
            while pack.spec.kind == "pretrain" and len(list(marker.glob("*.worker"))) < processes:
                time.sleep(1)
            for member in pack.members:
                started = time.time()
                time.sleep(seconds[pack.spec.kind])
                record = StageRecord(
                    **member.model_dump(),
                    kind=pack.spec.kind,
                    dataset=pack.dataset,
                    settings={},
                    diverged=False,
                    results={"scores": []},
                    started=started,
                    ended=time.time(),
                    seconds=0,
                    hardware=f"process {os.getpid()}",
                    versions={},
                )
                with store.building(store.stage(member.key)) as draft:
                    (draft / RECORD).write_text(record.model_dump_json())
                # Asking the spec for its epochs would load torch, for which 64 workers lack the memory.
                yield Headway({member.key: sys.maxsize})

    return WaitingTrial
