"""Brings one study's experiment up to date with the store. A run is closed last, so a closed run is whole."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from analysis.results.design import METHOD_VALUES
from asc.data.splits.protocol import POOLED_DOMAINS
from asc.data.splits.supervised import ALL, POOLS
from asc.digest import digest
from sweeps.ownership import LABEL_FOLDERS
from sweeps.records.study import StudyRecord
from sweeps.tracking.client import Experiment, Point, Run
from sweeps.tracking.trainings import TrainingRuns
from sweeps.workspace import Workspace
from trainables.store.folders import StageRecord

METRICS = ("accuracy", "macro_accuracy", "log_loss")


class Mirror:
    def __init__(self, experiment: Experiment, record: StudyRecord, workspace: Workspace) -> None:
        self.experiment, self.record, self.store = experiment, record, workspace.store
        self.folder = workspace.study(record.design.name)
        self.revision = digest(record.identity, record.revision)
        self.tags = {"revision": str(record.revision), "audio": "synthetic" if record.synthetic else "corpus"}
        self.trainings = TrainingRuns(experiment, record, record.design.seeds, self.tags, self.store)
        self.open_cells = {
            cell: {
                seed: keys
                for seed, keys in record.chain_keys(cell)
                if not experiment.is_finished(self._seed_id(cell, seed))
            }
            for cell in range(len(record.cells))
        }

    def catch_up(self) -> None:
        # Listed in this order, a stage that is published meanwhile is never taken for one that has not started.
        drafts, finished = self.store.drafts(), self.store.finished()
        self.trainings.catch_up(drafts, finished)
        for cell, seeds in list(self.open_cells.items()):
            for seed in [seed for seed, keys in seeds.items() if finished.issuperset(keys)]:
                self._log_seed(cell, seed, seeds[seed])
                del seeds[seed]
            if not seeds:
                self._close_cell(cell, "FINISHED")
                del self.open_cells[cell]

    def finish(self) -> None:
        """Close whatever is still open."""
        self.catch_up()
        failures = self.store.failures()
        self.trainings.mark_failed(failures)
        for cell, seeds in self.open_cells.items():
            failed = any(keys[-1] in failures for keys in seeds.values())
            if failed or self._cell_id(cell) in self.experiment.runs:
                self._close_cell(cell, "FAILED" if failed else "KILLED")

    def attach(self, outputs: Iterable[Path]) -> None:
        run = self.experiment.open(f"summary {self.revision}", "Summary", {"level": "summary", **self.tags})
        for path in outputs:
            # These hold files of the same names.
            kept = path.parent.name if path.parent.name in LABEL_FOLDERS and path.parent != self.folder else None
            self.experiment.attach(run, path, kept)
        self.experiment.set_status(run, "FINISHED")

    def _cell_id(self, cell: int) -> str:
        return f"cell {self.revision} {cell}"

    def _seed_id(self, cell: int, seed: int) -> str:
        return f"seed {self.revision} {cell} {seed}"

    def _tags(self, level: str, cell: int) -> dict[str, str]:
        caveats = self.record.design.cells[cell].caveats
        return {"level": level, **self.tags} | ({"caveats": "; ".join(caveats)} if caveats else {})

    def _open_cell(self, cell: int) -> Run:
        return self.experiment.open(self._cell_id(cell), self.record.design.cells[cell].label, self._tags("cell", cell))

    def _params(self, cell: int) -> dict[str, str]:
        described = self.record.design.cells[cell]
        method = described.method.model_dump(include=set(METHOD_VALUES)) if described.method else {}
        chosen = described.tuned.chosen | {"search.budget": str(described.tuned.budget)} if described.tuned else {}
        return method | described.derived_columns | described.axes | chosen

    def _log_seed(self, cell: int, seed: int, keys: tuple[str, ...]) -> None:
        stage = self.store.record(keys[-1])
        tags = self._tags("seed", cell) | {
            "mlflow.parentRunId": self._open_cell(cell).id,
            "diverged": str(stage.diverged).lower(),
        }
        links = []
        for key in keys[:-1]:
            training, run_id = self.trainings.stages[key][0], self.experiment.runs[key].id
            tags[f"{training.kind}_run"] = run_id
            links.append(f"[{training.kind}](#/experiments/{self.experiment.id}/runs/{run_id})")
        tags["mlflow.note.content"] = f"Trainings: {', '.join(links)}"
        name = f"{self.record.design.cells[cell].label}, seed {seed}"
        run = self.experiment.open(self._seed_id(cell, seed), name, tags, stage.started)
        points = [Point(metric, value, stage.ended) for metric, value in (_scores(stage) | _cost(stage)).items()]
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
        summary |= {"seeds": len(keys)} | (_cost(self.store.record(keys[0])) if keys else {})
        # MLflow shows the value with the highest step, so added seeds replace the earlier summary.
        points = [Point(metric, value, time.time(), len(keys)) for metric, value in summary.items()]
        self.experiment.log(run, points, self._params(cell))
        self.experiment.set_status(run, status)


def _scores(stage: StageRecord) -> dict[str, float]:
    """Every metric for the pooled domains, but only accuracy per device: the UI crawls under many keys."""
    scores: dict[str, float] = {}
    pools = POOLS if any(score["domain"] == ALL for score in stage.results["scores"][:1]) else POOLED_DOMAINS
    # The UI plots a run's first metric by default.
    for score in sorted(stage.results["scores"], key=lambda score: score["domain"] != "target"):
        pooled = score["domain"] in pools
        prefix = score["domain"] if pooled else "device_" + re.sub(r"[^\w-]", "_", score["domain"])
        scores |= {f"{prefix}_{metric}": score[metric] for metric in (METRICS if pooled else METRICS[:1])}
    return scores


def _cost(stage: StageRecord) -> dict[str, float]:
    return {name: stage.results[name] for name in ("parameters", "bytes", "macs") if name in stage.results}
