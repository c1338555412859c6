"""The content-addressed store. A folder appears in it by one rename, so whatever exists there is whole."""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from asc.digest import digest, file_digest
from asc.errors import InputError
from asc.sources import read_copy, sources_key
from asc.usercode import FILE_PREFIX, provide
from trainables.specs import Kind, Spec

RECORD, HISTORY = "stage.json", "history.jsonl"
WEIGHTS, PREDICTIONS = "weights.safetensors", "predictions.safetensors"
KEY = "[0-9a-f]{24}"
RECENT_EPOCHS = 40
# The store names all that it writes after a hash. Anything else in it is someone else's, and is left alone.
ENTRY_NAMES = {
    "checkpoints": rf"{KEY}\.(checkpoint|predictions)|\.{KEY}\.checkpoint\.[0-9a-f]{{8}}",
    "failures": rf"{KEY}\.txt",
    "drafts": rf"({KEY}|run|mlflow|removed)\.[0-9a-f]{{8}}(-\d+)?",
}


class StoredFile(BaseModel):
    size: int
    sha256: str


class StageRecord(BaseModel):
    key: str
    kind: Kind
    seed: int
    parent: str | None
    dataset: str
    settings: dict[str, Any]
    diverged: bool
    """Whether this stage, or one that it builds on, met a value that is not finite."""
    results: dict[str, Any]
    files: dict[str, StoredFile] = {}
    started: float
    ended: float
    seconds: float
    """This seed's share of its pack's time."""
    peak_gpu_bytes: int | None = None
    hardware: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Store:
    """The folder of a workspace that holds features, datasets, stages and copies of users' files, each by its key."""

    root: Path

    def stage(self, key: str) -> Path:
        return self.root / "stages" / key

    def features(self, key: str) -> Path:
        return self.root / "features" / key

    def dataset(self, key: str) -> Path:
        return self.root / "datasets" / key

    def corpus(self, key: str) -> Path:
        return self.root / "corpora" / key

    def code(self, key: str) -> Path:
        return self.root / "code" / key

    def checked_code(self, key: str) -> Path:
        folder = self.code(key)
        if sources_key(read_copy(folder)) != key:
            raise _changed_copy(folder)
        return folder

    def checked_weights(self, key: str) -> Path:
        path = self.imported(key) / WEIGHTS
        if not path.is_file() or digest([file_digest(path)]) != key:
            raise _changed_copy(path.parent)
        return path

    def checked_file(self, reference: str) -> Path:
        """Returns the copy of a file or folder that a setting of a user's class names."""
        folder = self.imported(imported_key(reference))
        path = folder.parent / reference.removeprefix(FILE_PREFIX)
        if not path.exists() or file_reference(path) != reference:
            raise _changed_copy(folder)
        return path

    def provide_for(self, spec: Spec) -> None:
        """Lets this process use the store's copies of the user's code and files that a stage needs."""
        for code in {choice.code for choice in spec.choices if choice.code}:
            provide(code, self.checked_code(code))
        for reference in {reference for choice in spec.users_choices for reference in choice.files}:
            provide(reference, self.checked_file(reference))

    def imported(self, key: str) -> Path:
        """Returns the folder that holds a user's weights or other files."""
        return self.root / "imported" / key

    def checkpoint(self, key: str) -> Path:
        return self.root / "checkpoints" / f"{key}.checkpoint"

    def epoch_predictions(self, key: str) -> Path:
        """Returns the folder that holds a file for each epoch while the stage runs."""
        return self.root / "checkpoints" / f"{key}.predictions"

    def finished(self) -> set[str]:
        return {path.name for path in self.entries("stages")}

    def record(self, key: str) -> StageRecord:
        return StageRecord.model_validate_json((self.stage(key) / RECORD).read_bytes())

    def ancestor(self, key: str | None, kind: Kind) -> str | None:
        """Returns the stage itself if it is of this kind, or else the nearest such one that it builds on."""
        while key is not None and (record := self.record(key)).kind != kind:
            key = record.parent
        return key

    def sound_record(self, key: str) -> StageRecord | None:
        """Returns a stage's record, or None if the stage is absent or one of its files is gone or cut short."""
        try:
            record, folder = self.record(key), self.stage(key)
            return (
                record
                if all((folder / name).stat().st_size == file.size for name, file in record.files.items())
                else None
            )
        except (FileNotFoundError, ValidationError):
            return None

    def read(self, key: str, name: str) -> bytes:
        """Returns a stage's file. If its content has changed, the stage is removed, for the next run to make again."""
        content, expected = (self.stage(key) / name).read_bytes(), self.record(key).files.get(name)
        if expected and hashlib.sha256(content).hexdigest() != expected.sha256:
            self.remove(self.stage(key))
            raise OSError(f"{name} of stage {key} was damaged. The next run trains that stage again.")
        return content

    def remove(self, path: Path) -> None:
        """Removes an entry by way of a draft, so that no half-removed folder passes for a whole one."""
        draft = self.open_draft("removed")
        path.rename(draft / path.name)
        shutil.rmtree(draft)

    def drafts(self) -> dict[str, Path]:
        """Returns the unfinished folders, by the key that each is to get."""
        return {path.stem: path for path in self.entries("drafts")}

    def open_draft(self, key: str, started: float | None = None) -> Path:
        """The folder's name holds the time at which its work started, which is by default now."""
        draft = self.root / "drafts" / f"{key}.{uuid.uuid4().hex[:8]}-{int(1000 * (started or time.time()))}"
        draft.mkdir(parents=True)
        return draft

    def discard_drafts(self, key: str | None = None) -> None:
        for draft in self.entries("drafts"):
            if key in (None, draft.stem):
                shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: Path, destination: Path) -> None:
        for path in draft.rglob("*"):
            if path.is_file():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        destination.parent.mkdir(exist_ok=True)
        try:
            draft.rename(destination)
        except OSError:
            # A worker that was given up for lost may have finished the same work first.
            if not destination.is_dir():
                raise
            shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def building(self, destination: Path) -> Iterator[Path]:
        draft = self.open_draft(destination.name)
        try:
            yield draft
            self.publish(draft, destination)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def failures(self) -> dict[str, str]:
        """Returns why stages failed when they were last tried. A failure is no result: the next run tries again."""
        paths = self.entries("failures")
        return {path.stem: path.read_text(encoding="utf-8") for path in paths if not self.stage(path.stem).exists()}

    def record_failure(self, key: str, error: str) -> None:
        write_atomically(self.root / "failures" / f"{key}.txt", error)

    def forget_failure(self, key: str) -> None:
        (self.root / "failures" / f"{key}.txt").unlink(missing_ok=True)

    def entries(self, section: str) -> list[Path]:
        """Lists what the store itself has put into one of its folders."""
        folder, ours = self.root / section, re.compile(ENTRY_NAMES.get(section, KEY))
        return [path for path in folder.iterdir() if ours.fullmatch(path.name)] if folder.is_dir() else []


def _changed_copy(folder: Path) -> InputError:
    return InputError(
        f"{folder} is the store's copy of your files, and has been changed, so results would be stored under the "
        "wrong name. Make any edit in your own files, and delete that folder."
    )


def file_reference(path: Path) -> str:
    """Names a user's file or folder by its own name and its content, wherever it lies."""
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    key = digest({file.relative_to(path.parent).as_posix(): file_digest(file) for file in files})
    return f"{FILE_PREFIX}{key}/{path.name}"


def imported_key(reference: str) -> str:
    return reference.removeprefix(FILE_PREFIX).partition("/")[0]


def describe_files(folder: Path) -> dict[str, StoredFile]:
    return {
        path.name: StoredFile(size=path.stat().st_size, sha256=file_digest(path)) for path in sorted(folder.iterdir())
    }


def read_history(folder: Path, last: int = 0) -> list[dict[str, float]]:
    """Returns an entry for every epoch, or for this many `last` ones.

    The last line of a running stage may be half written, and is left for later.
    """
    try:
        lines = (folder / HISTORY).read_bytes().split(b"\n")[:-1][-last:]
    except FileNotFoundError:
        return []
    # One call takes a third of the time of a call for each line.
    history: list[dict[str, float]] = json.loads(b"[%s]" % b",".join(lines))
    return history


def latest_values(history: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Returns the latest value of each metric. Some trainings validate only every few epochs."""
    return {name: value for epoch in history[-RECENT_EPOCHS:] for name, value in epoch.items()}


def start_of_draft(draft: Path) -> float:
    return int(draft.name.rpartition("-")[2]) / 1000


def kept_epoch(record: StageRecord, history: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
    """Returns the metrics of the epoch whose weights a training kept."""
    if not history or record.settings.get(record.kind, {}).get("keep") != "best":
        return history[-1] if history else {}
    if record.kind == "finetune":
        return max(reversed(history), key=lambda epoch: epoch.get("validation_macro_accuracy", -1))
    return max(history, key=lambda epoch: epoch.get("validation_accuracy", -1))


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
