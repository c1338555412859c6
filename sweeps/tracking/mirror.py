"""Brings one study's experiment up to date with the store. A run is closed last, so a closed run is whole."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from asc.data.protocol import POOLED_DOMAINS
from asc.digest import digest
from sweeps.grid import flat_settings
from sweeps.record import StudyRecord
from sweeps.tracking.client import Experiment, Point, Run
from trainables.store import StageRecord, Store, read_history

METRICS = ("accuracy", "macro_accuracy", "log_loss")


class Mirror:
    def __init__(self, experiment: Experiment, record: StudyRecord, store: Store) -> None:
        self.experiment, self.record, self.store = experiment, record, store
        self.revision = digest(record.identity, record.revision)
        self.trainings = {
            key: (stage, seed)
            for stage in record.stages.values()
            if stage.kind != "evaluate"
            for seed, key in zip(record.design.seeds, stage.keys, strict=True)
        }
        self.open_trainings = {key: None for key in self.trainings if not self._is_finished(key)}
        self.open_cells = {
            cell: {
                seed: keys for seed, keys in record.chain_keys(cell) if not self._is_finished(self._seed_id(cell, seed))
            }
            for cell in range(len(record.cells))
        }

    def catch_up(self) -> None:
        # Listed in this order, a stage that is published meanwhile is never taken for one that has not started.
        drafts, finished = self.store.drafts(), self.store.finished()
        for key in list(self.open_trainings):
            if key in finished:
                self._close_training(self.store.record(key))
                del self.open_trainings[key]
            elif key in drafts:
                self._follow_training(key, drafts[key])
        for cell, seeds in list(self.open_cells.items()):
            for seed in [seed for seed, keys in seeds.items() if finished.issuperset(keys)]:
                self._log_seed(cell, seed, seeds[seed])
                del seeds[seed]
            if not seeds:
                self._close_cell(cell, "FINISHED")
                del self.open_cells[cell]

    def finish(self, outputs: Iterable[Path]) -> None:
        """Close whatever is still open, and attach the study's tables and figures to its summary run."""
        self.catch_up()
        failures = self.store.failures()
        for key in self.open_trainings.keys() & failures.keys():
            run = self._open_training(key)
            self.experiment.log(run, tags={"error": failures[key][-5_000:]})
            self.experiment.set_status(run, "FAILED")
        for cell, seeds in self.open_cells.items():
            failed = any(keys[-1] in failures for keys in seeds.values())
            if failed or self._cell_id(cell) in self.experiment.runs:
                self._close_cell(cell, "FAILED" if failed else "KILLED")
        if outputs := list(outputs):
            run = self.experiment.open(f"summary {self.revision}", "Summary", self._tags("summary"))
            for path in outputs:
                self.experiment.attach(run, path)
            self.experiment.set_status(run, "FINISHED")
        self.experiment.close_stale()

    def _is_finished(self, key: str) -> bool:
        return key in self.experiment.runs and self.experiment.runs[key].status == "FINISHED"

    def _cell_id(self, cell: int) -> str:
        return f"cell {self.revision} {cell}"

    def _seed_id(self, cell: int, seed: int) -> str:
        return f"seed {self.revision} {cell} {seed}"

    def _tags(self, level: str) -> dict[str, str]:
        return {
            "level": level,
            "revision": str(self.record.revision),
            "audio": "synthetic" if self.record.synthetic else "corpus",
        }

    def _open_training(self, key: str, started: float | None = None) -> Run:
        stage, seed = self.trainings[key]
        return self.experiment.open(key, f"{stage.label}, seed {seed}", self._tags(stage.kind), started)

    def _follow_training(self, key: str, folder: Path) -> None:
        run = self._open_training(key)
        if run.status != "RUNNING":
            self.experiment.set_status(run, "RUNNING")
        if points := self._new_points(run, folder):
            self.experiment.log(run, points)

    def _close_training(self, stage: StageRecord) -> None:
        run = self._open_training(stage.key, stage.started)
        params = flat_settings(stage.settings) | {"seed": str(stage.seed)}
        tags = {"hardware": stage.hardware, "diverged": str(stage.diverged).lower()}
        self.experiment.log(run, self._new_points(run, self.store.stage(stage.key)), params, tags)
        self.experiment.set_status(run, "FINISHED", stage.ended)

    @staticmethod
    def _new_points(run: Run, folder: Path) -> list[Point]:
        """A stage that starts again repeats its epochs, which are logged only once."""
        logged = run.metrics.get("epoch", 0)
        return [
            Point(name, value, entry["time"], int(entry["epoch"]))
            for entry in read_history(folder)
            if entry["epoch"] > logged
            # `epoch` goes last, so that it marks only epochs that have arrived whole.
            for name, value in reversed(entry.items())
            if name != "time"
        ]

    def _open_cell(self, cell: int) -> Run:
        return self.experiment.open(self._cell_id(cell), self.record.design.cells[cell].label, self._tags("cell"))

    def _params(self, cell: int) -> dict[str, str]:
        described = self.record.design.cells[cell]
        return (described.method.model_dump() if described.method else {}) | described.axes

    def _log_seed(self, cell: int, seed: int, keys: tuple[str, ...]) -> None:
        stage = self.store.record(keys[-1])
        tags = self._tags("seed") | {
            "mlflow.parentRunId": self._open_cell(cell).id,
            "diverged": str(stage.diverged).lower(),
        }
        links = []
        for key in keys[:-1]:
            training, run_id = self.trainings[key][0], self.experiment.runs[key].id
            tags[f"{training.kind}_run"] = run_id
            links.append(f"[{training.kind}](#/experiments/{self.experiment.id}/runs/{run_id})")
        tags["mlflow.note.content"] = f"Trainings: {', '.join(links)}"
        name = f"{self.record.design.cells[cell].label}, seed {seed}"
        run = self.experiment.open(self._seed_id(cell, seed), name, tags, stage.started)
        points = [Point(metric, value, stage.ended) for metric, value in _scores(stage).items()]
        self.experiment.log(run, points, self._params(cell) | {"seed": str(seed)})
        self.experiment.set_status(run, "FINISHED", stage.ended)

    def _close_cell(self, cell: int, status: str) -> None:
        run = self._open_cell(cell)
        keys = [keys[-1] for seed, keys in self.record.chain_keys(cell) if seed not in self.open_cells[cell]]
        if run.status == status and run.metrics.get("seeds") == len(keys):
            return
        values = defaultdict(list)
        for key in keys:
            for metric, value in _scores(self.store.record(key)).items():
                values[metric].append(value)
        summary = {f"{metric}_mean": statistics.fmean(own) for metric, own in values.items()}
        summary |= {f"{metric}_sd": statistics.stdev(own) for metric, own in values.items() if len(own) > 1}
        summary["seeds"] = len(keys)
        # MLflow shows the value with the highest step, so added seeds replace the earlier summary.
        points = [Point(metric, value, time.time(), len(keys)) for metric, value in summary.items()]
        self.experiment.log(run, points, self._params(cell))
        self.experiment.set_status(run, status)


def _scores(stage: StageRecord) -> dict[str, float]:
    """Every metric for the pooled domains, but only accuracy per device: the UI crawls under many keys."""
    scores: dict[str, float] = {}
    # The UI plots a run's first metric by default.
    for score in sorted(stage.results["scores"], key=lambda score: score["domain"] != "target"):
        pooled = score["domain"] in POOLED_DOMAINS
        prefix = score["domain"] if pooled else "device_" + re.sub(r"[^\w-]", "_", score["domain"])
        scores |= {f"{prefix}_{metric}": score[metric] for metric in (METRICS if pooled else METRICS[:1])}
    return scores
