"""How far each study of a workspace has come, read from the store alone."""

from collections import Counter
from typing import TypedDict

from sweeps.record import RECORD_FILE, StudyRecord
from sweeps.workspace import Workspace

STATES = ("done", "running", "waiting", "failed")


class Status(TypedDict):
    driver: str | None
    studies: dict[str, dict[str, dict[str, int]]]
    """Study → kind of stage → state → stages."""


def workspace_status(workspace: Workspace) -> Status:
    store, driver = workspace.store, workspace.driver()
    # A killed driver leaves drafts that nothing is working on.
    state = dict.fromkeys(store.failures(), "failed") | dict.fromkeys(store.drafts() if driver else (), "running")
    state |= dict.fromkeys(store.finished(), "done")
    studies = {}
    for path in sorted(workspace.root.glob(f"*/{RECORD_FILE}")):
        if record := StudyRecord.load(path.parent):
            counts: dict[str, Counter[str]] = {kind: Counter() for kind in ("pretrain", "adapt", "evaluate")}
            for stage in record.stages.values():
                counts[stage.kind].update(state.get(key, "waiting") for key in stage.keys)
            studies[path.parent.name] = {
                kind: {name: own[name] for name in STATES} for kind, own in counts.items() if own
            }
    return Status(driver=driver, studies=studies)
