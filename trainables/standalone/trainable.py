"""`Pretrain`, `Adapt` and `Finetune`, as ordinary Tune trainables. A step is an epoch."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ray import tune

from asc.errors import InputError
from trainables.specs import Kind
from trainables.standalone.job import PreparedData, TrialCard
from trainables.worker import tune_process

if TYPE_CHECKING:
    from trainables.standalone.trial import Earlier

StartingPoint = tune.Checkpoint | str | PathLike[str] | None
"""A trial's checkpoint or its folder, or the label of one of the study's cells."""


class EpochTrainable(tune.Trainable):
    """Its config holds settings by their names in a study, and `seed`. Give it `data` with `tune.with_parameters`."""

    kind: ClassVar[Kind]

    def setup(self, config: dict[str, Any], data: PreparedData | None = None, start: StartingPoint = None) -> None:
        if not hasattr(data, "job"):
            raise InputError(
                f"Give the trainable its data: tune.with_parameters({self.kind.capitalize()}, "
                "data=sweeps.prepare(STUDY, data=CORPUS))."
            )
        assert data
        tune_process()
        self._data = data
        self._origin, self._earlier = _read_start(start, data)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        import torch

        from asc.engine.hardware import fastest_precision
        from trainables.standalone.trial import Trial

        resources = self.trial_resources.required_resources if self.trial_resources else {}
        gpus = min(1, resources.get("GPU", 0))
        fastest = fastest_precision(torch.device("cuda" if gpus else "cpu"))
        job = self._data.job(self.kind, new_config, self._origin, fastest, on_gpu=gpus > 0)
        self._trial = Trial(job, self._earlier, max(1, int(resources.get("CPU", 1))), gpus)
        return True

    def step(self) -> dict[str, Any]:
        return {**self._trial.train_epoch(), "done": self._trial.done}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._trial.save(Path(checkpoint_dir))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._trial.restore(Path(checkpoint))


class Pretrain(EpochTrainable):
    """Trains a network on the labelled clips, by the `pretrain`, `model` and `augment` settings."""

    kind = "pretrain"


class Adapt(EpochTrainable):
    """Adapts a pretrained network by the method that `adaptation` names.

    It starts from `start`, which is a checkpoint of `Pretrain` or a cell's label, or else from the study's pretraining.
    """

    kind = "adapt"


class Finetune(EpochTrainable):
    """Fine-tunes a pretrained network, and then goes on with the unlabelled clips as `semi_supervised` says.

    It starts as `Adapt` does. If `start` has been fine-tuned already, only the rounds with unlabelled clips remain.
    """

    kind = "finetune"


def _read_start(start: StartingPoint, data: PreparedData) -> "tuple[TrialCard | str | None, Earlier]":
    from trainables.standalone.trial import results_of_checkpoint

    if start is None or (isinstance(start, str) and (data.has_cell(start) or not Path(start).is_dir())):
        return start, {}
    # A checkpoint may lie in remote storage, and is then fetched.
    with start.as_directory() if isinstance(start, tune.Checkpoint) else nullcontext(start) as folder:
        return TrialCard.load(Path(folder)), results_of_checkpoint(Path(folder))
