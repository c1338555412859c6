"""The one background writer. Tracking that is slow or down costs no training."""

import re
import threading
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from asc.errors import InputError
from sweeps.environment import quiet_mlflow, without_credentials
from sweeps.progress import Display
from sweeps.records.journal import Journal
from sweeps.records.study import StudyRecord
from sweeps.tracking.database import create_database, database_uri, experiment_name, follow_move
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    from sweeps.tracking.candidates import SearchMirror
    from sweeps.tracking.client import Experiment
    from sweeps.tracking.mirror import Mirror

POLL_SECONDS = 2.0
SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql")
View = tuple[StudyRecord | None, Journal | None]


def check_uri(uri: str) -> None:
    if not re.match(rf"({'|'.join(SCHEMES)})(\+\w+)?://", uri):
        raise InputError("--tracking-uri must name a server (http://host:5000) or a database (sqlite:///file.db).")


class TrackingWriter:
    """Follows the store from `start` to the end of a `with` block. Set `outputs` to have them attached then."""

    def __init__(self, name: str, workspace: Workspace, uri: str | None, display: Display) -> None:
        self.name, self.workspace, self.uri, self.display = name, workspace, uri, display
        self.outputs: list[Path] = []
        self.complete = False
        self._view: View = (None, None)
        self._mirrored: View | None = None
        self._mirrors: list[Mirror | SearchMirror] = []
        self._experiment: Experiment | None = None
        self._warned = False
        self._stop, self._quiet = threading.Event(), ExitStack()
        self._thread = threading.Thread(target=self._follow, name="tracking", daemon=True)

    def show(self, record: StudyRecord | None, journal: Journal | None) -> None:
        # A copy, because the search goes on changing its journal.
        self._view = (record, journal and journal.model_copy(deep=True))

    def start(self) -> None:
        if self._thread.ident is None:
            self._quiet.enter_context(quiet_mlflow())
            # Here, not in the thread: two threads that import torch, pandas and the rest at once can deadlock.
            import sweeps.tracking.candidates
            import sweeps.tracking.mirror  # noqa: F401

            self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._quiet:
            if self._thread.ident is not None:
                self._finish()

    def _finish(self) -> None:
        self._stop.set()
        self._thread.join(POLL_SECONDS)
        if self._thread.is_alive():
            self.display.say("Writing the remaining runs to MLflow. Ctrl-C leaves them for the next run.")
            self._thread.join()
        if problem := self._attempt(last=True):
            self.display.warn(
                f"MLflow is not up to date ({problem}). Once that is mended, the same command fills it in."
            )
        self.complete = problem is None

    def _follow(self) -> None:
        while not self._stop.is_set():
            if (problem := self._attempt(last=False)) and not self._warned:
                self.display.warn(f"MLflow cannot be written ({problem}). Training goes on, and its runs follow later.")
                self._warned = True
            self._stop.wait(POLL_SECONDS)

    def _connect(self) -> "Experiment":
        from sweeps.tracking.client import Experiment, create_tables

        workspace = self.workspace
        if not self.uri and workspace.tracking_database.exists():
            follow_move(workspace)
        elif not self.uri:
            create_database(workspace, create_tables)
        uri = self.uri or database_uri(workspace.tracking_database)
        experiment = Experiment(uri, experiment_name(self.name), workspace.tracking_artifacts, workspace.id)
        experiment.close_stale()
        return experiment

    def _attempt(self, last: bool) -> str | None:
        from sweeps.tracking.candidates import SearchMirror
        from sweeps.tracking.mirror import Mirror

        try:
            experiment = self._experiment = self._experiment or self._connect()
            if self._mirrored is not self._view:
                record, journal = self._mirrored = self._view
                self._mirrors = [SearchMirror(experiment, journal, self.workspace.store)] if journal else []
                self._mirrors += [Mirror(experiment, record, self.workspace)] if record else []
            for mirror in self._mirrors:
                (mirror.finish if last else mirror.catch_up)()
                if last and self.outputs and isinstance(mirror, Mirror):
                    mirror.attach(self.outputs)
            if last:
                experiment.close_stale()
        except Exception as error:
            # The failed call may still have arrived, so the next attempt first asks what is there.
            self._experiment = self._mirrored = None
            return _describe(error)
        return None


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("boto3", "botocore"):
        return "its artifacts go straight to S3, which needs a library: pip install boto3"
    return without_credentials(f"{type(error).__name__}: {error}").splitlines()[0][:300]
