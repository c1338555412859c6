"""The calls that take a study: a YAML file, the name of a bundled one, or a dict."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from asc.errors import InputError
from sweeps.api.arguments import study_in_workspace
from sweeps.config.python_values import Overrides, Seeds
from sweeps.config.studyfile import BUNDLED, StudySource, bundled_names
from sweeps.environment import environment_restored
from sweeps.ownership import write_new
from sweeps.printing import outcomes
from sweeps.progress import Display
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from sweeps.commands.plan import Plan
    from sweeps.commands.prepared import Prepared
    from sweeps.commands.run import Outcome
    from sweeps.config.study import Study
    from sweeps.data.datasets import Corpora


class StagesFailed(RuntimeError):
    """Some stages failed. `results` holds what the others gave, and the folder `tracebacks` why each one failed."""

    def __init__(self, errors: dict[str, int], results: "pd.DataFrame", tracebacks: Path) -> None:
        super().__init__("; ".join(f"{stages} × {cause}" for cause, stages in errors.items()))
        self.results, self.tracebacks = results, tracebacks


@environment_restored()
def run(
    study: StudySource,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: Seeds = None,
    overrides: Overrides = (),
    address: str | None = None,
    nodes: int | None = None,
    tracking_uri: str | None = None,
    quiet: bool = False,
    show: bool = False,
) -> "pd.DataFrame":
    """Runs what the workspace lacks, writes the report, and returns the rows of `results.csv`."""
    loaded, corpora, workspace = study_in_workspace(study, data, pretrain_data, out, seeds, overrides)
    outcome = execute(loaded, corpora, workspace, address, nodes, tracking_uri, quiet, shown_out=out if show else None)
    import pandas as pd

    from sweeps.results.collecting import Collection
    from sweeps.results.frames import typed_results

    results = typed_results(Collection(outcome.record, workspace.store).results()) if outcome.record else pd.DataFrame()
    if outcome.errors:
        raise StagesFailed(outcome.errors, results, workspace.store.root / "failures")
    return results


def execute(
    study: "Study",
    corpora: "Corpora",
    workspace: Workspace,
    address: str | None,
    nodes: int | None,
    tracking_uri: str | None,
    quiet: bool,
    shown_out: str | Path | None,
) -> "Outcome":
    """Does the work of `run` without making a DataFrame, which the command has no use for.

    If `shown_out` is given, the outcome is printed, with that as the workspace's name.
    """
    from sweeps.commands.run import run_study

    outcome = run_study(study, corpora, workspace, address, nodes, tracking_uri, Display(quiet))
    if shown_out is not None:
        outcomes.show_run(outcome, None if tracking_uri else shown_out, workspace.store.root / "failures")
    return outcome


@environment_restored()
def debug(
    study: StudySource,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: Seeds = None,
    overrides: Overrides = (),
    quiet: bool = False,
) -> "pd.DataFrame":
    """Runs a few steps of each distinct stage in this process, and returns a row per stage. No stage is stored.

    An error of your code is raised as it is, so `breakpoint()` and `%debug` work.
    """
    from sweeps.commands.debug import debug_study

    tried = debug_study(*study_in_workspace(study, data, pretrain_data, out, seeds, overrides), Display(quiet))
    import pandas as pd

    return pd.DataFrame(tried).drop(columns="metrics").join(pd.DataFrame(stage["metrics"] for stage in tried))


@environment_restored()
def plan(
    study: StudySource,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: Seeds = None,
    overrides: Overrides = (),
    measure: bool = False,
    address: str | None = None,
    show: bool = False,
) -> "Plan":
    """Counts a study's cells and trainings, and how many the workspace lacks. `measure` adds hours and disk."""
    from sweeps.commands.plan import plan_study

    if address and not measure:
        raise InputError("--address names the cluster that --measure times. Without that, plan starts nothing.")
    loaded = study_in_workspace(study, data, pretrain_data, out, seeds, overrides)
    planned = plan_study(*loaded, Display(), measure, address)
    if show:
        outcomes.show_plan(planned)
    return planned


@environment_restored()
def prepare(
    study: StudySource,
    *,
    data: str | Path | None = None,
    pretrain_data: str | Path | None = None,
    out: str | Path = "runs",
    seeds: Seeds = None,
    overrides: Overrides = (),
    quiet: bool = False,
) -> "Prepared":
    """Makes a study's splits and features, and returns the `data` of `trainables.Pretrain`, `Adapt` and `Finetune`."""
    from sweeps.commands.prepared import prepare_study

    return prepare_study(*study_in_workspace(study, data, pretrain_data, out, seeds, overrides), Display(quiet))


def local_ray() -> AbstractContextManager[None]:
    """Starts a private Ray for a `with` block, as `run` does: on loopback, with a token, and with no call home."""
    from sweeps.execution.connection import connected

    return connected(None, relay_output=True)


def init(name: str, to: str | Path | None = None) -> Path:
    """Writes a bundled study to edit."""
    if name not in bundled_names():
        raise InputError(f"There is no bundled study {name!r}. There are: {', '.join(bundled_names())}.")
    path = Path(to or f"{name}.yaml")
    write_new(path, (BUNDLED / f"{name}.yaml").read_bytes())
    return path
