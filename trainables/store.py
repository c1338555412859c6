"""The content-addressed store. A folder appears in it by one rename, so whatever exists there is whole."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trainables.stages import Kind

RECORD, HISTORY = "stage.json", "history.jsonl"
WEIGHTS, PREDICTIONS = "weights.safetensors", "predictions.safetensors"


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
    started: float
    ended: float
    seconds: float
    """This seed's share of its pack's time."""
    hardware: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Store:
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

    def finished(self) -> set[str]:
        return set(self._names("stages"))

    def record(self, key: str) -> StageRecord:
        return StageRecord.model_validate_json((self.stage(key) / RECORD).read_bytes())

    def drafts(self) -> dict[str, Path]:
        """Unfinished folders, by the key that each is to get."""
        return {name.partition(".")[0]: self.root / "drafts" / name for name in self._names("drafts")}

    def open_draft(self, key: str) -> Path:
        draft = self.root / "drafts" / f"{key}.{uuid.uuid4().hex[:8]}"
        draft.mkdir(parents=True)
        return draft

    def discard_drafts(self, key: str = "*") -> None:
        for draft in self.root.glob(f"drafts/{key}.*"):
            shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: Path, destination: Path) -> None:
        for path in draft.rglob("*"):
            if path.is_file():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        destination.parent.mkdir(exist_ok=True)
        draft.rename(destination)

    @contextmanager
    def building(self, destination: Path) -> Iterator[Path]:
        draft = self.open_draft(destination.name)
        try:
            yield draft
            self.publish(draft, destination)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def failures(self) -> dict[str, str]:
        """Why stages failed when they were last tried. A failure is no result: the next run tries again."""
        paths = self.root.glob("failures/*.txt")
        return {path.stem: path.read_text(encoding="utf-8") for path in paths if not self.stage(path.stem).exists()}

    def record_failure(self, key: str, error: str) -> None:
        write_atomically(self.root / "failures" / f"{key}.txt", error)

    def forget_failure(self, key: str) -> None:
        (self.root / "failures" / f"{key}.txt").unlink(missing_ok=True)

    def _names(self, section: str) -> list[str]:
        folder = self.root / section
        return [path.name for path in folder.iterdir()] if folder.is_dir() else []


def read_history(folder: Path) -> list[dict[str, float]]:
    """One entry per epoch. The last line of a running stage may be half written, and is left for later."""
    try:
        return [json.loads(line) for line in (folder / HISTORY).read_bytes().split(b"\n")[:-1]]
    except FileNotFoundError:
        return []


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
