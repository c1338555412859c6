"""A study on the test hosts that lasts long enough to be disturbed."""

import itertools
import sqlite3
from collections import Counter
from contextlib import closing

from trainables.store.folders import read_history

INTERVAL = 1
EPOCHS = {"pretrain": 10, "adapt": 250}
SETTINGS = [
    "grid={adaptation: [none, CADA]}",
    f"resources.checkpoint_seconds={INTERVAL}",
    *(f"{kind}.epochs={epochs}" for kind, epochs in EPOCHS.items()),
]
RUNS = """
SELECT level.value, runs.status, (SELECT count(*) FROM metrics WHERE run_uuid = runs.run_uuid AND key = 'epoch')
FROM runs JOIN experiments USING (experiment_id) JOIN tags AS level USING (run_uuid)
WHERE level.key = 'level' AND experiments.name = '{}'
"""
EXPECTED_RUNS = {("cell", "FINISHED", 0): 2, ("seed", "FINISHED", 0): 4, ("summary", "FINISHED", 0): 1} | {
    (kind, "FINISHED", epochs): 2 for kind, epochs in EPOCHS.items()
}
NUMBERS = itertools.count()


class Study:
    def __init__(self, hosts, tiny, corpus, out, stack=None):
        """If the study is not tracked in its workspace, it is tracked in the PostgreSQL of `stack`."""
        self.hosts, self.stack, self.name = hosts, stack, f"study{next(NUMBERS)}"
        self.tiny, self.corpus, self.out = tiny, corpus, out

    def arguments(self):
        settings = [part for setting in (*SETTINGS, f"name={self.name}") for part in ("--set", setting)]
        return list(map(str, [self.tiny, "--data", self.corpus, "--out", self.out, *settings]))

    def start(self, *options):
        return self.hosts.start("head", ["scenesweep", "run", *self.arguments(), *options])

    def adapting(self, epochs=20):
        """The drafts of the adaptations that have come this far."""
        return [draft for draft in self.out.glob("store/drafts/*") if len(read_history(draft)) >= epochs]

    def checkpointed(self):
        return [
            draft
            for draft in self.adapting()
            if (self.out / "store" / "checkpoints" / f"{draft.stem}.checkpoint").exists()
        ]

    def outcome(self):
        weights = {path.parent.name: path.read_bytes() for path in self.out.glob("store/stages/*/weights.safetensors")}
        return (self.out / self.name / "results.csv").read_bytes(), weights

    def runs(self):
        local = self.out / "mlflow.db"
        with closing(sqlite3.connect(local) if local.exists() else self.stack.connect()) as database:
            return Counter(map(tuple, database.execute(RUNS.format(self.name)).fetchall()))

    def assert_equals(self, undisturbed):
        assert self.outcome() == undisturbed.outcome()
        assert self.runs() == EXPECTED_RUNS
        assert not list(self.out.glob("store/checkpoints/*.checkpoint"))


def ends(process, status=0):
    assert process.wait(240) == status, process.log.read_text()
    return process.log.read_text()


def trial_processes(hosts, host):
    """Ray gives a worker one title during a call and another between calls."""
    lines = hosts.command_lines(host)
    return [pid for pid, line in lines.items() if line.startswith(("ray::ResourceTrainable", "ray::PackTrial"))]
