"""One MLflow run per training, with curves that are live while it runs."""

from collections.abc import Mapping
from pathlib import Path

from sweeps.config.validation import flat_settings
from sweeps.records.references import StoreReferences
from sweeps.tracking.client import Corpus, Experiment, Point, Run
from sweeps.tracking.links import StudyLinks
from trainables.store.folders import StageRecord, Store, kept_epoch, read_history, start_of_draft

HOW_IT_RAN = ("acceleration", "stepped_down")
# A stage holds these settings under other names than a study gives them.
STUDY_NAMES = {
    "treatment.normalization": "normalization",
    "treatment.setting": "setting",
    "treatment.deviation": "moments.deviation",
    "treatment.standardize": "moments.standardize",
    "method": "semi_supervised",
}


class TrainingRuns:
    def __init__(
        self,
        experiment: Experiment,
        references: StoreReferences,
        seeds: list[int],
        tags: Mapping[str, str],
        store: Store,
        links: StudyLinks | None = None,
    ):
        self.experiment, self.tags, self.store, self.links = experiment, tags, store, links
        self.references = references
        self.stages = {
            key: (stage, seed)
            for stage in references.stages.values()
            if stage.kind not in ("evaluate", "validate", "teach")
            for seed, key in zip(stage.seeds or seeds, stage.keys, strict=True)
        }
        self.unfinished = {key: None for key in self.stages if not experiment.is_finished(key)}
        self.reused = [key for key in self.stages if key in experiment.runs]

    def catch_up(self, drafts: Mapping[str, Path], finished: set[str]) -> None:
        # An earlier revision or a search made these runs, and a filter for this one must find them too.
        while self.reused:
            key = self.reused.pop()
            self.experiment.tag(self.experiment.runs[key], self._tags(key))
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

    def corpus(self, stage: StageRecord) -> Corpus:
        return Corpus(self.references.corpus_of(stage.dataset), stage.dataset)

    def _tags(self, key: str) -> dict[str, str]:
        """The tag `training` is the same for all seeds of one training."""
        command = self.links and self.links.export_command(key)
        return {**self.tags, "training": self.stages[key][0].keys[0]} | ({"export": command} if command else {})

    def _open(self, key: str, started: float | None = None) -> Run:
        stage, seed = self.stages[key]
        return self.experiment.open(
            key, f"{stage.label}, seed {seed}", {"level": stage.kind, **self._tags(key)}, started
        )

    def _follow(self, key: str, folder: Path) -> None:
        run = self._open(key, start_of_draft(folder))
        if run.status != "RUNNING":
            self.experiment.set_status(run, "RUNNING")
        if points := _new_points(run, read_history(folder)):
            self.experiment.log(run, points)

    def _close(self, stage: StageRecord) -> None:
        run, folder = self._open(stage.key, stage.started), self.store.stage(stage.key)
        settings = {STUDY_NAMES.get(name, name): value for name, value in flat_settings(stage.settings).items()}
        params = (
            (self.links.axes(stage.key) if self.links else {}) | self.stages[stage.key][0].derived_columns | settings
        )
        tags = {"hardware": stage.hardware, "diverged": str(stage.diverged).lower(), **origin_tags(stage, folder)}
        tags |= flat_settings({name: stage.results[name] for name in HOW_IT_RAN if name in stage.results})
        history, corpus = read_history(folder), self.corpus(stage)
        results: dict[str, float] = {
            name: stage.results[name] for name in ("accepted", "unlabelled") if name in stage.results
        }
        kept = kept_epoch(stage, history)
        results |= {f"kept_{name}": kept[name] for name in kept if name.startswith(("epoch", "validation"))}
        points = [*_new_points(run, history), *(Point(name, value, stage.ended) for name, value in results.items())]
        self.experiment.log(run, points, params | {"seed": str(stage.seed)}, tags, corpus)
        self.experiment.set_status(run, "FINISHED", stage.ended)


def origin_tags(stage: StageRecord, folder: Path) -> dict[str, str]:
    return {"folder": str(folder), "versions": ", ".join(map(" ".join, stage.versions.items()))}


def _new_points(run: Run, history: list[dict[str, float]]) -> list[Point]:
    """A stage that starts again repeats its epochs, which are logged only once."""
    logged = run.metrics.get("epoch", 0)
    return [
        Point(name, value, entry["time"], int(entry["epoch"]))
        for entry in history
        if entry["epoch"] > logged
        # `epoch` goes last, so that it marks only epochs that have arrived whole.
        for name, value in reversed(entry.items())
        if name != "time"
    ]
