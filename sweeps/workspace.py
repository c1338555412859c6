"""The layout of a workspace, and the lock that gives it one driver at a time."""

import json
import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from asc.errors import InputError
from trainables.store import Store, write_atomically

FORMAT = 1
MARKER = "workspace.json"
RESERVED_NAMES = ("store", "mlflow.db", "mlartifacts", MARKER)


@dataclass(frozen=True)
class Workspace:
    root: Path

    @staticmethod
    def at(path: str | Path) -> "Workspace":
        workspace = Workspace(Path(path).expanduser().resolve())
        if workspace.exists():
            found = json.loads((workspace.root / MARKER).read_bytes())["format"]
            if found > FORMAT:
                raise InputError(
                    f"{workspace.root} has format {found}, and this scenesweep reads up to {FORMAT}. Upgrade it."
                )
        return workspace

    @staticmethod
    def existing(path: str | Path) -> "Workspace":
        workspace = Workspace.at(path)
        if not workspace.exists():
            raise InputError(f"{workspace.root} is not a workspace. Name one with --out, or run a study first.")
        return workspace

    @staticmethod
    def around(folder: Path) -> "Workspace | None":
        return next((Workspace.at(parent) for parent in folder.resolve().parents if (parent / MARKER).is_file()), None)

    @property
    def store(self) -> Store:
        return Store(self.root / "store")

    @property
    def tracking_database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def tracking_artifacts(self) -> Path:
        return self.root / "mlartifacts"

    @property
    def id(self) -> str:
        """Tells its runs from those of other workspaces on a shared tracking server."""
        return str(json.loads((self.root / MARKER).read_bytes())["id"])

    def exists(self) -> bool:
        return (self.root / MARKER).is_file()

    def study(self, name: str) -> Path:
        return self.root / name

    @contextmanager
    def held(self, study: str, say: Callable[[str], None]) -> Iterator[None]:
        """The kernel releases the lock when its process dies, so a dead driver blocks no one."""
        try:
            self.store.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the workspace {self.root}: {error.strerror}.") from None
        lock = self._lock()
        try:
            lock.acquire(timeout=1)
        except Timeout:
            say(f"Waiting for {self.root}, which is held by {self._holder()}.")
            lock.acquire()
        try:
            write_atomically(
                self.store.root / "driver.txt", f"{study} (process {os.getpid()} on {socket.gethostname()})"
            )
            if not self.exists():
                write_atomically(self.root / MARKER, json.dumps({"format": FORMAT, "id": uuid.uuid4().hex}))
            self.store.discard_drafts()
            yield
        finally:
            self.store.discard_drafts()
            lock.release()

    def driver(self) -> str | None:
        """Who holds the workspace now."""
        try:
            with self._lock().acquire(blocking=False):
                return None
        except Timeout:
            return self._holder()

    def _holder(self) -> str:
        path = self.store.root / "driver.txt"
        return path.read_text(encoding="utf-8") if path.exists() else "a driver that is starting"

    def _lock(self) -> FileLock:
        return FileLock(self.store.root / "driver.lock")
