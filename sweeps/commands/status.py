"""How far each study of a workspace has come, read from the store alone."""

from collections import Counter
from typing import TypedDict, get_args

from sweeps.progress import RunningTraining, running_training
from sweeps.records.study import references_in
from sweeps.workspace import RESERVED_NAMES, Workspace
from trainables.specs import TRAININGS, Kind
from trainables.store.folders import RECENT_EPOCHS, latest_values, read_history

STATES = ("done", "running", "waiting", "failed")


class Status(TypedDict):
    driver: str | None
    studies: dict[str, dict[str, dict[str, int]]]
    """Study → kind of stage → state → stages."""
    trainings: list[RunningTraining]
    """The trainings that are running now."""


def workspace_status(workspace: Workspace) -> Status:
    store, driver = workspace.store, workspace.driver()
    # A killed driver leaves drafts that nothing is working on.
    drafts = store.drafts() if driver else {}
    state = dict.fromkeys(store.failures(), "failed") | dict.fromkeys(drafts, "running")
    state |= dict.fromkeys(store.finished(), "done")
    studies, trainings = {}, {}
    for folder in sorted(
        path for path in workspace.root.iterdir() if path.is_dir() and path.name not in RESERVED_NAMES
    ):
        keys: dict[str, set[str]] = {kind: set() for kind in get_args(Kind)}
        for name, stage in (entry for references in references_in(folder) for entry in references.stages.items()):
            keys[stage.kind].update(stage.keys)
            if stage.kind in TRAININGS and (running := [drafts[key] for key in stage.keys if key in drafts]):
                seeds = [latest_values(read_history(draft, RECENT_EPOCHS)) for draft in running]
                trainings[name] = running_training(stage.label, stage.epochs, seeds)
        counts = {kind: Counter(state.get(key, "waiting") for key in own) for kind, own in keys.items() if own}
        if counts:
            studies[folder.name] = {kind: {name: own[name] for name in STATES} for kind, own in counts.items()}
    return Status(driver=driver, studies=studies, trainings=list(trainings.values()))
