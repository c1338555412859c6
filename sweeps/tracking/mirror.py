"""Brings one study's experiment up to date with the store. A run is closed last, so a closed run is whole."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from asc.data.splits.protocol import POOLED_DOMAINS
from asc.data.splits.supervised import ALL, POOLS
from asc.digest import digest
from sweeps.ownership import LABEL_FOLDERS
from sweeps.records.study import StudyRecord
from sweeps.tracking.client import NOTE_TAG, Experiment, Point, Run
from sweeps.tracking.links import StudyLinks
from sweeps.tracking.trainings import TrainingRuns, origin_tags
from sweeps.workspace import Workspace
from trainables.store.folders import StageRecord

METRICS = ("accuracy", "macro_accuracy", "log_loss")


class Mirror:
    def __init__(self, experiment: Experiment, record: StudyRecord, workspace: Workspace) -> None:
        self.experiment, self.record, self.store = experiment, record, workspace.store
        self.folder = workspace.study(record.design.name)
        self.revision = digest(record.identity, record.revision)
        self.links, number = StudyLinks(record, self.folder), record.revision
        self.tags = {"revision": str(number), f"in_revision_{number}": "true"}
        self.tags["audio"] = "synthetic" if record.synthetic else "corpus"
        self.trainings = TrainingRuns(experiment, record, record.design.seeds, self.tags, self.store, self.links)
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
        design = self.record.design
        size = f"{len(design.cells):,} cells × {len(design.seeds):,} seeds of revision {self.record.revision}"
        note = f"The tables, tests and figures of {size}. Open `report.html` under Artifacts."
        run = self.experiment.open(f"summary {self.revision}", "Summary", {"level": "summary", **self.tags})
        self.experiment.tag(run, {NOTE_TAG: note})
        self.experiment.describe(
            f"{self.experiment.link(run, 'Summary')} has the report of {size}. Each run of the level `cell` leads to "
            "its seeds, their curves and their models."
        )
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
        if run := self.experiment.runs.get(self._cell_id(cell)):
            return run
        firsts = (self.store.sound_record(keys[0]) for _, keys in self.record.chain_keys(cell))
        started = min((stage.started for stage in firsts if stage), default=None)
        label = self.record.design.cells[cell].label
        return self.experiment.open(self._cell_id(cell), label, self._tags("cell", cell), started)

    def _log_seed(self, cell: int, seed: int, keys: tuple[str, ...]) -> None:
        stage, experiment = self.store.record(keys[-1]), self.experiment
        tags = self._tags("seed", cell) | origin_tags(stage, self.store.stage(keys[-2]))
        tags |= {"mlflow.parentRunId": self._open_cell(cell).id, "diverged": str(stage.diverged).lower()}
        trainings = [(self.trainings.stages[key][0], experiment.runs[key]) for key in keys[:-1]]
        tags |= {f"{training.kind}_run": run.id for training, run in trainings}
        links = ", ".join(experiment.link(run, training.label) for training, run in trainings)
        tags |= _described(f"Trainings: {links}", self.links.export_of(cell, seed))
        name = f"{self.record.design.cells[cell].label}, seed {seed}"
        run = experiment.open(self._seed_id(cell, seed), name, tags, self.store.record(keys[0]).started)
        points = [Point(metric, value, stage.ended) for metric, value in (_scores(stage) | _cost(stage)).items()]
        experiment.log(run, points, self.links.params[cell] | {"seed": str(seed)}, corpus=self.trainings.corpus(stage))
        experiment.set_status(run, "FINISHED", stage.ended)

    def _close_cell(self, cell: int, status: str) -> None:
        run, experiment, record = self._open_cell(cell), self.experiment, self.record
        keys = [keys[-1] for seed, keys in record.chain_keys(cell) if seed not in self.open_cells[cell]]
        if run.status == status and run.metrics.get("seeds") == len(keys):
            return
        stages, values = list(map(self.store.record, keys)), defaultdict(list)
        for stage in stages:
            for metric, value in _scores(stage).items():
                values[metric].append(value)
        summary = {f"{metric}_mean": statistics.fmean(scores) for metric, scores in values.items()}
        summary |= {f"{metric}_sd": statistics.stdev(scores) for metric, scores in values.items() if len(scores) > 1}
        experiment.replace_metrics(run, summary | {"seeds": len(keys)} | (_cost(stages[0]) if stages else {}))
        trainings = (record.stages[name] for name in record.cells[cell].chain[:-1])
        curves = ", ".join(experiment.charts_link("training", one.keys[0], one.label) for one in trainings)
        tags = _described(f"The curves of all seeds: {curves}", self.links.export_of(cell))
        tags |= origin_tags(stages[0], self.store.root / "stages") if stages else {}
        experiment.log(run, (), self.links.params[cell], tags, self.trainings.corpus(stages[0]) if stages else None)
        experiment.set_status(run, status, max(stage.ended for stage in stages) if status == "FINISHED" else None)


def _described(text: str, export_command: str | None) -> dict[str, str]:
    """Returns the tags that give a run its description, and the command that exports its model."""
    if export_command is None:
        return {NOTE_TAG: text}
    return {NOTE_TAG: f"{text}\n\nTo export the model:\n\n    {export_command}", "export": export_command}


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
