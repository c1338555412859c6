"""Which workers Tune keeps, on a real Ray, with stages that only wait."""

import os
import time

import ray

from benchmarks.scheduling import KEYS, wait_through
from benchmarks.waiting import waiting_trial
from sweeps.config.grid import load_study
from sweeps.execution.backlog import Backlog
from sweeps.graph import build_graph
from sweeps.workspace import Workspace


def pretrainings_for_two_workers():
    """Returns the number of workers, which is 1 on one core, a study, and three of its stages per worker."""
    cores = int(ray.cluster_resources()["CPU"])
    workers = min(2, cores)
    study = load_study({"seeds": 3 * workers, "resources": {"gpus": 0, "cpus": cores // workers}})
    stages = build_graph(study, lambda request: KEYS, "fp32").stages()
    return workers, study, [one for one in stages if one.parent is None]


def test_no_worker_is_lost_while_a_round_waits_for_its_last_stage(local_ray, tmp_path):
    workers, study, stages = pretrainings_for_two_workers()
    workspace = Workspace.at(tmp_path)
    backlog = Backlog([], workspace.store)

    def rounds():
        for number in range(3):
            backlog.add(stages[number::3])
            while not backlog.exhausted:
                yield True

    with workspace.held("rounds", print):
        next(going := rounds())
        wait_through(study, backlog, {"pretrain": 1}, workers, going)
    by_round = [{workspace.store.record(stage.key).hardware for stage in stages[number::3]} for number in range(3)]
    assert by_round == [by_round[0]] * 3 and len(by_round[0]) == workers


def test_a_worker_that_starts_slowly_is_not_thrown_away_when_another_falls_idle(local_ray, tmp_path, monkeypatch):
    workers, study, stages = pretrainings_for_two_workers()
    workspace = Workspace.at(tmp_path / "workspace")

    class SlowAfterTheFirst(waiting_trial({"pretrain": 0.1}, 1)):
        def __init__(self, *arguments, **options):
            (tmp_path / f"process {os.getpid()}").touch()
            try:
                (tmp_path / "first").mkdir()
            except FileExistsError:
                while len(workspace.store.finished()) < 2:
                    time.sleep(0.1)
            super().__init__(*arguments, **options)

    monkeypatch.setattr("benchmarks.waiting.waiting_trial", lambda *_: SlowAfterTheFirst)
    with workspace.held("slow", print):
        wait_through(study, Backlog(stages, workspace.store), {}, 1)
    worked = {workspace.store.record(stage.key).hardware for stage in stages}
    assert worked == {path.name for path in tmp_path.glob("process *")} and len(worked) >= workers
