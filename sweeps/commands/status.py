"""How far each study of a workspace has come, read from the store alone."""

from collections import Counter
from typing import TypedDict, get_args

from sweeps.records.study import references_in
from sweeps.workspace import RESERVED_NAMES, Workspace
from trainables.specs import Kind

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
    for folder in sorted(
        path for path in workspace.root.iterdir() if path.is_dir() and path.name not in RESERVED_NAMES
    ):
        keys: dict[str, set[str]] = {kind: set() for kind in get_args(Kind)}
        for stage in (stage for references in references_in(folder) for stage in references.stages.values()):
            keys[stage.kind].update(stage.keys)
        counts = {kind: Counter(state.get(key, "waiting") for key in own) for kind, own in keys.items() if own}
        if counts:
            studies[folder.name] = {kind: {name: own[name] for name in STATES} for kind, own in counts.items()}
    return Status(driver=driver, studies=studies)
