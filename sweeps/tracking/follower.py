"""The one background writer. Tracking that is slow or down costs no training."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from asc.errors import InputError
from sweeps.display import Display
from sweeps.isolation import without_credentials
from sweeps.record import StudyRecord
from sweeps.tracking.database import create_database, database_uri, follow_move
from sweeps.workspace import Workspace

if TYPE_CHECKING:
    from sweeps.tracking.mirror import Mirror

POLL_SECONDS = 2.0
SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql")


def check_uri(uri: str) -> None:
    if not re.match(rf"({'|'.join(SCHEMES)})(\+\w+)?://", uri):
        raise InputError("--tracking-uri must name a server (http://host:5000) or a database (sqlite:///file.db).")


class Follower:
    """Follows the store for the length of a `with` block. Set `outputs` to have them attached at its end."""

    def __init__(self, record: StudyRecord, workspace: Workspace, uri: str | None, display: Display) -> None:
        self.record, self.workspace, self.display = record, workspace, display
        self.uri = uri
        self.outputs: list[Path] = []
        self._mirror: Mirror | None = None
        self._warned = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="tracking", daemon=True)

    def __enter__(self) -> Self:
        # Here, not in the thread: two threads that import torch, pandas and the rest at once can deadlock.
        import sweeps.tracking.mirror  # noqa: F401

        self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop.set()
        self._thread.join(POLL_SECONDS)
        if self._thread.is_alive():
            self.display.say("Writing the remaining runs to MLflow. Ctrl-C leaves them for the next run.")
            self._thread.join()
        if problem := self._attempt(lambda mirror: mirror.finish(self.outputs)):
            self.display.warn(f"MLflow is not up to date ({problem}). Run the same command again to fill it in.")

    def _follow(self) -> None:
        while not self._stop.is_set():
            if (problem := self._attempt(lambda mirror: mirror.catch_up())) and not self._warned:
                self.display.warn(f"MLflow cannot be written ({problem}). Training goes on, and its runs follow later.")
                self._warned = True
            self._stop.wait(POLL_SECONDS)

    def _connect(self) -> "Mirror":
        from sweeps.tracking.client import Experiment
        from sweeps.tracking.mirror import Mirror

        workspace = self.workspace
        if not self.uri:
            (follow_move if workspace.tracking_database.exists() else create_database)(workspace)
        uri = self.uri or database_uri(workspace.tracking_database)
        experiment = Experiment(uri, self.record.design.name, workspace.tracking_artifacts, workspace.id)
        experiment.close_stale()
        return Mirror(experiment, self.record, workspace.store)

    def _attempt(self, action: Callable[["Mirror"], None]) -> str | None:
        try:
            self._mirror = self._mirror or self._connect()
            action(self._mirror)
        except Exception as error:
            # The failed call may still have arrived, so the next attempt first asks what is there.
            self._mirror = None
            return without_credentials(f"{type(error).__name__}: {error}").splitlines()[0][:300]
        return None
