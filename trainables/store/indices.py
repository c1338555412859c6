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
    held_out_rows: dict[str, list[int]] = {}
    """The targets' validation clips."""
    test_rows: dict[str, list[int]] = {}
    """For TENT, and for predicting after each epoch."""
    copy_rows: list[int] = []
    """Equally many convolved copies of each source clip."""
    other_devices: list[int] = []
    """In a pretraining corpus, the places of the labelled clips that are not of its main device."""
    pairs: list[tuple[int, int]] = []
    """The places of a main device's clip and of another that is parallel to it."""
    unlabelled_names: list[str] = []
    device_places: dict[str, list[int]] = {}
    """If the labelled clips of several devices are pooled, this has each device's places among them."""
    validation_by_device: dict[str, list[int]] = {}
    """In that case, this has `validation_rows` divided by device."""
    target_labels: list[int] = []
    """The class of each target training clip, or −1. Only the dataset of an upper bound has them."""

    @property
    def target_rows(self) -> dict[str, list[int]]:
        return {device: rows for device, rows in self.rows.items() if device != self.source}

    @property
    def all_validation_rows(self) -> dict[str, list[int]]:
        """The source's validation clips, if it has any, and then the targets'."""
        return ({self.source: self.validation_rows} if self.validation_rows else {}) | self.held_out_rows

    @property
    def scored_rows(self) -> dict[str, dict[str, list[int]]]:
        return {
            "validation": self.validation_by_device or {self.source: self.validation_rows},
            "held_out": self.held_out_rows,
            "test": self.test_rows,
        }


class EvaluationIndex(IndexFile):
    """The other lists run through the devices in the order of `rows`, as stored predictions do."""

    file_name: ClassVar[str] = "test.json"

    rows: dict[str, list[int]]
    labels: list[int]
    names: list[str]
    groups: list[str]
    held_out_labels: list[int] = []
    """For the oracle, with −1 where there is none."""
    listed_rows: list[int] = []
    listed_names: list[str] = []
    """An evaluation list without labels."""
    pools: dict[str, list[str]] = {}
    """The groups of devices that are scored together. If it is empty, they are the source and the targets."""

    @property
    def devices(self) -> list[str]:
        return [device for device, rows in self.rows.items() for _ in rows]
