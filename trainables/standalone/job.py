"""What a standalone trial is to train, and what its checkpoint says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel, ConfigDict, ValidationError

from asc.errors import InputError
from asc.settings import Acceleration, Precision
from trainables.specs import Kind, Spec
from trainables.store.folders import Store

CARD = "trial.json"


class Task(NamedTuple):
    """A stage's spec, with the key of its dataset."""

    spec: Spec
    dataset: str


@dataclass(frozen=True)
class Job:
    store: Store
    seed: int
    settings: dict[str, Any]
    """The study's settings with the trial's, by dotted name."""
    tasks: list[Task]
    """The trial's trainings, with any pseudo-labellings between them."""
    scoring: Task | None
    """The evaluation whose dataset and treatment the validation scores use. It is None if that is of another corpus."""
    stored: dict[Kind, str]
    """The keys of the study's stages whose weights the trial starts from."""
    accelerations: tuple[Acceleration, ...]


class TrialCard(BaseModel):
    """The description within a trial's checkpoint."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    kind: Kind
    seed: int
    settings: dict[str, Any]
    dataset: str
    device_type: str
    task: int
    """The place, among the trial's tasks, of the training that was running."""
    diverged: bool
    metrics: dict[str, bool | int | float]
    """The trial's latest result."""

    @staticmethod
    def load(folder: Path) -> "TrialCard":
        try:
            return TrialCard.model_validate_json((folder / CARD).read_bytes())
        except (OSError, ValidationError):
            raise InputError(f"{folder} is not a checkpoint of Pretrain, Adapt or Finetune.") from None


class PreparedData(Protocol):
    """What `sweeps.prepare` returns."""

    def has_cell(self, label: str) -> bool: ...

    def job(
        self, kind: Kind, config: Mapping[str, Any], start: TrialCard | str | None, fastest: Precision, on_gpu: bool
    ) -> Job:
        """`start` is the checkpoint or the cell that the trial starts from. `fastest` is the hardware's precision."""
