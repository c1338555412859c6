"""The calls that look after a workspace or a machine."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sweeps.environment import environment_restored
from sweeps.printing import outcomes
from sweeps.progress import Display
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    from sweeps.commands.clean import Unneeded
    from sweeps.commands.doctor import Diagnosis
    from sweeps.commands.status import Status


def status(out: str | Path = "runs", *, show: bool = False) -> "Status":
    """Counts each study's stages by state, and gives the epoch and the loss of each running training."""
    from sweeps.commands.status import workspace_status

    found = workspace_status(Workspace.existing(out))
    if show:
        outcomes.show_status(found)
    return found


def clean(
    out: str | Path = "runs", *, remove: "bool | Callable[[dict[str, Unneeded]], bool]" = False
) -> "dict[str, Unneeded]":
    """Returns what no study of the workspace needs, by section of the store.

    It is removed only if `remove` is true, or is a function that returns true when it is shown what was found.
    """
    from sweeps.commands.clean import clean_workspace

    return clean_workspace(Workspace.existing(out), remove if callable(remove) else lambda _: bool(remove), Display())


@environment_restored()
def doctor(*, show: bool = False) -> "Diagnosis":
    """Describes this machine, and compares its fast ways to run a step with the eager one."""
    from sweeps.commands.doctor import diagnose

    diagnosis = diagnose(Display())
    if show:
        outcomes.show_diagnosis(diagnosis)
    return diagnosis


def become_ui(out: str | Path, port: int) -> NoReturn:
    """Replaces this process by MLflow's server, so it serves the command alone."""
    from sweeps.tracking.ui import serve

    serve(Workspace.existing(out), port)


def become_node(head: str | None, ray_options: Sequence[str]) -> int:
    """Runs a Ray head, or a worker of this head, until it is stopped. It takes over the process's signals."""
    from sweeps.commands.node import run_node

    return run_node(head, ray_options)
