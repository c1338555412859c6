"""One seed's trainings, advanced an epoch at a time by the engine that a study's stages use."""

import math
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load, load_file, save_file

from asc.engine.acceleration import Chooser
from asc.engine.lanes import open_lane
from asc.engine.pack import train_pack
from asc.engine.state import load_state, save_state
from asc.engine.training import Weights
from asc.errors import InputError
from asc.methods.semi_supervised.pseudo_labels import REJECTED, pseudo_labels
from trainables.specs import PseudoLabelSpec
from trainables.stages.inputs import Inputs, Start
from trainables.stages.making import maker
from trainables.standalone.job import CARD, Job, Task, TrialCard
from trainables.standalone.scores import Scorer
from trainables.store.folders import WEIGHTS
from trainables.work import Pack

STATE, EARLIER = "state.safetensors", "earlier"
LABELS = "pseudolabel"
Earlier = dict[str, Weights]
"""What the stages before a training left, by their kind: the latest weights, or pseudo-labels."""


def results_of_checkpoint(folder: Path) -> Earlier:
    """Returns what a later trial takes from a checkpoint: the trial's own weights, and any that it started from."""
    if not (folder / WEIGHTS).exists():
        raise InputError(f"The trial of {folder} diverged, and left no weights to start from.")
    return _earlier_in(folder) | {TrialCard.load(folder).kind: load_file(folder / WEIGHTS)}


def _earlier_in(folder: Path) -> Earlier:
    return {path.stem: load_file(path) for path in folder.glob(f"{EARLIER}/*.safetensors")}


class Trial:
    def __init__(self, job: Job, earlier: Earlier, threads: int, gpus: float) -> None:
        torch.set_num_threads(threads)
        self.job, self.threads, self.gpus = job, threads, gpus
        self.earlier = earlier | {kind: load(job.store.read(key, WEIGHTS)) for kind, key in job.stored.items()}
        self.scorer = Scorer(self._inputs(job.scoring), job.seed) if job.scoring else None
        self.metrics: dict[str, bool | int | float] = {}
        self._begin(0)

    @property
    def done(self) -> bool:
        training = self.lane.training
        return training.finished and (self.task + 1 == len(self.job.tasks) or self._kept() is None)

    def train_epoch(self) -> dict[str, bool | int | float]:
        # A scheduler may hand a trial the checkpoint of one that has ended.
        if self.done:
            return self.metrics
        if self.lane.training.finished:
            self.earlier[self.job.tasks[self.task].spec.kind] = self._kept() or {}
            self._begin(self.task + 1)
        training = self.lane.training
        (epoch,) = next(filter(None, train_pack([self.lane])))
        with self.lane.between_steps():
            weights = training.latest_weights()
        # Tune expects every result to have its metric, even if this epoch ran no such step or diverged.
        metrics: dict[str, bool | int | float] = dict.fromkeys(training.steps, math.nan) | epoch.metrics
        metrics |= self.scorer(weights) if self.scorer else {}
        self.metrics = metrics | {"epoch": epoch.number, "diverged": epoch.diverged} | self._round()
        return self.metrics

    def save(self, folder: Path) -> None:
        task, training = self.job.tasks[self.task], self.lane.training
        save_file(save_state(self.lane), folder / STATE)
        if (weights := self._kept()) is not None:
            save_file(weights, folder / WEIGHTS)
        (folder / EARLIER).mkdir(exist_ok=True)
        for kind, tensors in self.earlier.items():
            save_file(tensors, folder / EARLIER / f"{kind}.safetensors")
        card = TrialCard(
            kind=task.spec.kind,
            seed=self.job.seed,
            settings=self.job.settings,
            dataset=task.dataset,
            device_type=training.backend.device.type,
            task=self.task,
            diverged=training.diverged,
            metrics=self.metrics,
        )
        (folder / CARD).write_text(card.model_dump_json(indent=1), encoding="utf-8")

    def restore(self, folder: Path) -> None:
        """Takes a checkpoint's weights, optimisers and position. The settings stay this trial's own."""
        card, state = TrialCard.load(folder), load_file(folder / STATE)
        tasks = self.job.tasks
        if card.task >= len(tasks) or tasks[card.task].spec.kind != card.kind:
            raise InputError("The checkpoint is of a training that this trial's settings do not have.")
        self.earlier, self.metrics = _earlier_in(folder), card.metrics
        self._open(card.task)
        if card.device_type != self.lane.training.backend.device.type:
            # A CPU's random streams mean nothing to a GPU.
            state = {name: tensor for name, tensor in state.items() if not name.startswith("streams/")}
        load_state(self.lane, state)
        self.lane.training.diverged = card.diverged

    def _begin(self, place: int) -> None:
        """Makes any pseudo-labels that are due, and opens the training that follows."""
        task = self.job.tasks[place]
        if isinstance(task.spec, PseudoLabelSpec):
            inputs = self._inputs(task)
            logits = inputs.run(inputs.fresh_model(self.job.seed), self.earlier["finetune"], inputs.index.target_rows)
            self.earlier[LABELS] = {"labels": pseudo_labels(logits.softmax(1).cpu(), task.spec.threshold)}
            place += 1
        self._open(place)

    def _open(self, place: int) -> None:
        self.task, task = place, self.job.tasks[place]
        inputs = self._inputs(task)
        weights = self.earlier.get(task.spec.starts_from or "") or inputs.users_weights
        start = Start(weights, self.earlier[LABELS]["labels"] if self._has_labels else None)
        make = partial(maker(inputs), start, self.job.seed)
        backend, _ = Chooser(inputs.backend, self.job.accelerations).choose(make, {})
        self.lane = open_lane(make(backend))

    @property
    def _has_labels(self) -> bool:
        return self.task > 0 and self.job.tasks[self.task - 1].spec.kind == LABELS

    def _round(self) -> dict[str, int]:
        """Says how many trainings with unlabelled clips have begun, and how many pseudo-labels this one has."""
        if self.job.tasks[self.task].spec.kind != "finetune":
            return {}
        rounds = sum(bool(getattr(task.spec, "semi_supervised", None)) for task in self.job.tasks[: self.task + 1])
        accepted = int((self.earlier[LABELS]["labels"] != REJECTED).sum()) if self._has_labels else 0
        return {"round": rounds, "pseudo_labels": accepted}

    def _kept(self) -> Weights | None:
        """Returns the weights that the running training would keep if it ended now."""
        with self.lane.between_steps():
            weights = self.lane.training.weights()
            return weights and {name: tensor.cpu() for name, tensor in weights.items()}

    def _inputs(self, task: Task) -> Inputs:
        pack = Pack(
            store=str(self.job.store.root),
            dataset=task.dataset,
            spec=task.spec,
            members=[],
            threads=self.threads,
            gpus=self.gpus,
        )
        return Inputs(pack, getattr(task.spec, "precision", "fp32"))
