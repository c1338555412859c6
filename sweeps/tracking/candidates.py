"""One MLflow run per candidate of a search, beside those of its trainings."""

import time

from sweeps.records.journal import Journal
from sweeps.tracking.client import Experiment, Point
from sweeps.tracking.trainings import TrainingRuns
from trainables.store.folders import Store


class SearchMirror:
    def __init__(self, experiment: Experiment, journal: Journal, store: Store) -> None:
        self.experiment, self.journal, self.store = experiment, journal, store
        self.tags = {"search": journal.identity[:8], "audio": "synthetic" if journal.synthetic else "corpus"}
        self.tags |= {"caveats": "; ".join(journal.results.caveats)} if journal.results.caveats else {}
        self.trainings = TrainingRuns(experiment, journal, [], self.tags, store)

    def catch_up(self) -> None:
        self.trainings.catch_up(self.store.drafts(), self.store.finished())
        objective = self.journal.results.objective
        for one in self.journal.results.candidates:
            name = ", ".join([f"candidate {one.number}", *(f"{key}={value}" for key, value in one.values.items())])
            run = self.experiment.open(
                f"candidate {self.journal.identity} {one.number}", name, {"level": "candidate", **self.tags}
            )
            if run.status != "FINISHED" or run.metrics.get("seeds", 0) < len(one.scores):
                scores = {
                    f"{objective}_mean": one.mean,
                    f"{objective}_sd": one.sd,
                    "candidate": one.number,
                    "seeds": len(one.scores),
                }
                points = [
                    Point(key, value, time.time(), len(one.scores))
                    for key, value in scores.items()
                    if value is not None
                ]
                self.experiment.log(run, points, one.derived_columns | one.values)
                self.experiment.set_status(run, "FINISHED")

    def finish(self) -> None:
        self.catch_up()
        self.trainings.mark_failed(self.store.failures())
