"""The layout of a workspace, and the lock that gives it one driver at a time."""

import os
import re
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, StrictInt, ValidationError

from asc.errors import InputError
from sweeps.ownership import in_the_way
from trainables.store.folders import Store, write_atomically

FORMAT = 1
MARKER = "workspace.json"
RESERVED_NAMES = ("store", "mlflow.db", "mlartifacts", MARKER)


class Marker(BaseModel):
    format: StrictInt
    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]

    @staticmethod
    def of(folder: Path) -> "Marker | None":
        """Returns None if the folder has no marker. Other tools have a `workspace.json` too."""
        try:
            return Marker.model_validate_json((folder / MARKER).read_bytes())
        except (OSError, ValidationError):
            return None


@dataclass(frozen=True)
class Workspace:
    root: Path

    @staticmethod
    def at(path: str | Path) -> "Workspace":
        workspace = Workspace(Path(path).expanduser().resolve())
        if (marker := Marker.of(workspace.root)) and marker.format > FORMAT:
            raise InputError(
                f"{workspace.root} has format {marker.format}, and this scenesweep reads up to {FORMAT}. Upgrade it."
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
        """A study's folder may be a link out of its workspace, or be reached through a link into it."""
        parents = (*folder.resolve().parents, *Path(os.path.normpath(folder.absolute())).parents)
        return next((Workspace.at(parent) for parent in parents if Marker.of(parent)), None)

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
        return Marker.model_validate_json((self.root / MARKER).read_bytes()).id

    def exists(self) -> bool:
        return Marker.of(self.root) is not None

    def study(self, name: str) -> Path:
        return self.root / name

    @contextmanager
    def held(self, study: str, say: Callable[[str], None]) -> Iterator[None]:
        """The kernel releases the lock when its process dies, so a dead driver blocks no one."""
        try:
            self._create()
        except OSError as error:
            raise InputError(f"Cannot make the workspace {self.root}: {error.strerror}.") from None
        lock = self._lock()
        try:
            lock.acquire(timeout=1)
        except Timeout:
            say(f"Waiting for {self.root}, which is held by {self._holder()}.")
            lock.acquire()
        try:
            if not self.exists():
                write_atomically(self.root / MARKER, Marker(format=FORMAT, id=uuid.uuid4().hex).model_dump_json())
            write_atomically(
                self.store.root / "driver.txt", f"{study} (process {os.getpid()} on {socket.gethostname()})"
            )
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

    def _create(self) -> None:
        """The store becomes scenesweep's as a whole, so it must be new, or be one that a driver has held."""
        marker, store = self.root / MARKER, self.store.root
        taken = [marker] if os.path.lexists(marker) else []
        if os.path.lexists(store) and not (store.is_dir() and self._store_is_free()):
            taken.append(store)
        # This comes last, since another driver may be making the workspace now.
        if taken and not self.exists():
            raise in_the_way(taken)
        store.mkdir(parents=True, exist_ok=True)

    def _store_is_free(self) -> bool:
        root = self.store.root
        if (root / "driver.txt").is_file():
            return bool(re.fullmatch(rb".+ \(process \d+ on .*\)", (root / "driver.txt").read_bytes()))
        return all(path.name == "driver.lock" and not path.stat().st_size for path in root.iterdir())

    def _holder(self) -> str:
        path = self.store.root / "driver.txt"
        return path.read_text(encoding="utf-8") if path.exists() else "a driver that is starting"

    def _lock(self) -> FileLock:
        return FileLock(self.store.root / "driver.lock")
