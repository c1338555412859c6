"""One MLflow run per training, with curves that are live while it runs."""

from collections.abc import Mapping
from pathlib import Path

from sweeps.config.validation import flat_settings
from sweeps.records.references import StoreReferences
from sweeps.tracking.client import Experiment, Point, Run
from trainables.store.folders import StageRecord, Store, read_history

HOW_IT_RAN = ("acceleration", "stepped_down")


class TrainingRuns:
    def __init__(
        self,
        experiment: Experiment,
        references: StoreReferences,
        seeds: list[int],
        tags: Mapping[str, str],
        store: Store,
    ):
        self.experiment, self.tags, self.store = experiment, tags, store
        self.stages = {
            key: (stage, seed)
            for stage in references.stages.values()
            if stage.kind not in ("evaluate", "validate", "teach")
            for seed, key in zip(stage.seeds or seeds, stage.keys, strict=True)
        }
        self.unfinished = {key: None for key in self.stages if not experiment.is_finished(key)}

    def catch_up(self, drafts: Mapping[str, Path], finished: set[str]) -> None:
        for key in list(self.unfinished):
            if key in finished:
                self._close(self.store.record(key))
                del self.unfinished[key]
            elif key in drafts:
                self._follow(key, drafts[key])

    def mark_failed(self, failures: Mapping[str, str]) -> None:
        for key in self.unfinished.keys() & failures.keys():
            run = self._open(key)
            self.experiment.log(run, tags={"error": failures[key][-5_000:]})
            self.experiment.set_status(run, "FAILED")

    def _open(self, key: str, started: float | None = None) -> Run:
        stage, seed = self.stages[key]
        return self.experiment.open(key, f"{stage.label}, seed {seed}", {"level": stage.kind, **self.tags}, started)

    def _follow(self, key: str, folder: Path) -> None:
        run = self._open(key)
        if run.status != "RUNNING":
            self.experiment.set_status(run, "RUNNING")
        if points := _new_points(run, folder):
            self.experiment.log(run, points)

    def _close(self, stage: StageRecord) -> None:
        run, derived_columns = self._open(stage.key, stage.started), self.stages[stage.key][0].derived_columns
        params = derived_columns | flat_settings(stage.settings) | {"seed": str(stage.seed)}
        tags = {"hardware": stage.hardware, "diverged": str(stage.diverged).lower()}
        tags |= flat_settings({name: stage.results[name] for name in HOW_IT_RAN if name in stage.results})
        counts = [
            Point(name, stage.results[name], stage.ended)
            for name in ("accepted", "unlabelled")
            if name in stage.results
        ]
        self.experiment.log(run, [*_new_points(run, self.store.stage(stage.key)), *counts], params, tags)
        self.experiment.set_status(run, "FINISHED", stage.ended)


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
