"""Workers between a search's rounds, on a real Ray, with stages that only wait."""

import ray

from benchmarks.scheduling import KEYS, wait_through
from sweeps.config.grid import load_study
from sweeps.execution.backlog import Backlog
from sweeps.graph import build_graph
from sweeps.workspace import Workspace


def test_no_worker_is_lost_while_a_round_waits_for_its_last_stage(local_ray, tmp_path):
    workers = min(2, int(ray.cluster_resources()["CPU"]))
    study = load_study(
        {"seeds": 3 * workers, "resources": {"gpus": 0, "cpus": int(ray.cluster_resources()["CPU"]) // workers}}
    )
    stages = [one for one in build_graph(study, lambda request: KEYS, "fp32").stages() if one.parent is None]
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
