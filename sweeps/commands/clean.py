"""`scenesweep clean`: what the store holds that no study, in any revision, needs."""

from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import TypedDict

from asc.errors import InputError
from sweeps.progress import Display
from sweeps.records.study import references_in
from sweeps.workspace import RESERVED_NAMES, Workspace
from trainables.store.indices import TrainingIndex


class Unneeded(TypedDict):
    entries: int
    bytes: int


def clean_workspace(
    workspace: Workspace, confirm: Callable[[dict[str, Unneeded]], bool], display: Display
) -> dict[str, Unneeded]:
    """Holds the workspace while it asks, so that no run can come to need what is about to go."""
    with workspace.held("clean", display.say):
        found = _unneeded(workspace)
        summary = {
            section: Unneeded(entries=len(paths), bytes=sum(map(_size, paths)))
            for section, paths in found.items()
            if paths
        }
        if confirm(summary):
            for paths in found.values():
                for path in paths:
                    workspace.store.remove(path)
        return summary


def _unneeded(workspace: Workspace) -> dict[str, list[Path]]:
    store = workspace.store
    records = [references for folder in _folders(workspace) for references in references_in(folder)]
    stages = {key for record in records for key in record.keys}
    datasets = {keys.dataset for record in records for keys in record.data.values()}
    unfinished = stages - store.finished()
    needed: dict[str, Container[str | None]] = {
        "stages": stages,
        "checkpoints": unfinished,
        "failures": unfinished,
        "datasets": datasets,
        "features": {
            TrainingIndex.load(store.dataset(key)).features for key in datasets if store.dataset(key).exists()
        },
        "corpora": {record.generated_corpus for record in records},
        "code": {key for record in records for key in record.code},
        "imported": {key for record in records for key in record.imported},
    }
    return {
        section: [path for path in store.entries(section) if path.stem not in keys] for section, keys in needed.items()
    }


def _folders(workspace: Workspace) -> Iterator[Path]:
    """Yields every folder that may be a study's, however deep or linked. It raises if one cannot be read."""
    seen = {(workspace.root / name).resolve() for name in (*RESERVED_NAMES, "lost+found")} | {
        workspace.root,
        *workspace.root.parents,
    }
    waiting = [workspace.root]
    while waiting:
        for path in waiting.pop().iterdir():
            if not path.exists():
                raise InputError(
                    f"{path} is a link to {path.readlink()}, which is not there. It may be a study that needs its "
                    "stages, so nothing was removed. Restore what it points to, or delete the link."
                )
            if path.is_dir() and path.resolve() not in seen:
                seen.add(path.resolve())
                waiting.append(path)
                yield path


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
