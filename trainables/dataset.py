"""A split as workers see it: rows of the feature cache. Test labels lie in a file that only evaluation opens."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel


class IndexFile(BaseModel):
    file_name: ClassVar[str]

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / cls.file_name).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / self.file_name).write_text(self.model_dump_json(), encoding="utf-8")


class TrainingIndex(IndexFile):
    file_name: ClassVar[str] = "training.json"

    features: str
    classes: list[str]
    source: str
    rows: dict[str, list[int]]
    """Training clips by device."""
    source_labels: list[int]
    validation_rows: list[int]
    validation_labels: list[int]
    parallel_kept: int = 0


class EvaluationIndex(IndexFile):
    """The other lists run through the devices in the order of `rows`, as stored predictions do."""

    file_name: ClassVar[str] = "test.json"

    rows: dict[str, list[int]]
    labels: list[int]
    names: list[str]
    groups: list[str]

    @property
    def devices(self) -> list[str]:
        return [device for device, rows in self.rows.items() for _ in rows]
