"""One MLflow run per candidate of a search, beside those of its trainings."""

from collections.abc import Sequence

from sweeps.records.journal import Journal, SearchLog
from sweeps.tracking.client import Experiment
from sweeps.tracking.trainings import TrainingRuns
from trainables.store.folders import Store


class SearchMirror:
    def __init__(self, experiment: Experiment, journal: Journal, store: Store) -> None:
        self.experiment, self.journal, self.store = experiment, journal, store
        self.trainings = TrainingRuns(experiment, journal, [], self._tags(journal.searches), store)

    def _tags(self, searches: Sequence[SearchLog]) -> dict[str, str]:
        caveats = [mark for mark in searches[0].results.caveats if all(mark in s.results.caveats for s in searches)]
        tags = {"audio": "synthetic" if self.journal.synthetic else "corpus"}
        tags |= {"search": searches[0].identity[:8]} if len(searches) == 1 else {}
        return tags | ({"caveats": "; ".join(caveats)} if caveats else {})

    def catch_up(self) -> None:
        self.trainings.catch_up(self.store.drafts(), self.store.finished())
        for search in self.journal.searches:
            self._log_candidates(search)

    def _log_candidates(self, search: SearchLog) -> None:
        objective, cell = search.results.objective, search.results.cell
        tags = {"level": "candidate", **self._tags([search])} | ({"cell": cell} if cell else {})
        best = search.results.best()
        for one in search.results.candidates:
            lead = f"candidate {one.number}" + (f" of {cell}" if cell else "")
            name = ", ".join([lead, *(f"{key}={value}" for key, value in one.values.items())])
            run = self.experiment.open(f"candidate {search.identity} {one.number}", name, tags)
            if run.status != "FINISHED" or run.metrics.get("seeds", 0) < len(one.scores):
                scores = {"validation_score": one.mean, f"{objective}_mean": one.mean, f"{objective}_sd": one.sd}
                scores |= {"candidate": one.number, "seeds": len(one.scores)}
                self.experiment.replace_metrics(
                    run, {name: value for name, value in scores.items() if value is not None}
                )
                self.experiment.log(run, (), one.derived_columns | one.values)
                self.experiment.set_status(run, "FINISHED")
            if search.results.finished:
                self.experiment.tag(run, {"winner": str(one is best).lower()})

    def finish(self) -> None:
        self.catch_up()
        self.trainings.mark_failed(self.store.failures())
