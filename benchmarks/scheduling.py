"""Scheduling alone: studies on a real Ray whose GPUs are only logical, with stages that only wait.

python -m benchmarks.scheduling busy     how busy 64 GPUs are kept
python -m benchmarks.scheduling search   how busy 16 GPUs are kept by the searches of four methods
python -m benchmarks.scheduling scale    ten times Table 1, one seed per trial, with MLflow following
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from asc.variables import environment
from sweeps.config.grid import load_study
from sweeps.config.study import Study
from sweeps.environment import ANY_RAY, LOCAL_RAY, private_ray_home
from sweeps.execution.backlog import Backlog
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.workers import Workers
from sweeps.graph import DataKeys, build_graph
from sweeps.progress import Display
from sweeps.records.study import StudyRecord
from sweeps.search.searching import Searching
from sweeps.tracking.writer import TrackingWriter
from sweeps.workspace import Workspace
from trainables.store.folders import StageRecord

KEYS = DataKeys(dataset="d", source="s", target="t", test="e")


@contextmanager
def logical_gpus(gpus: int) -> Iterator[None]:
    with environment(ANY_RAY | LOCAL_RAY), private_ray_home() as home:
        import ray

        # Ray would otherwise start an idle process per logical core, and give up on workers that start slowly.
        options = {"enable_worker_prestart": False, "worker_register_timeout_seconds": 600}
        with environment({"HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[1])}):
            ray.init(
                "local",
                num_cpus=gpus,
                num_gpus=gpus,
                include_dashboard=False,
                log_to_driver=False,
                object_store_memory=10**8,
                _temp_dir=str(home),
                _system_config=options,
            )
        try:
            yield
        finally:
            ray.shutdown()


def wait_through(
    study: Study, backlog: Backlog, seconds: dict[str, float], processes: int, rounds: Iterator[bool] | None = None
) -> None:
    """Runs a backlog with stages that take these seconds. Each record has its worker's process as its hardware."""
    from benchmarks.waiting import waiting_trial
    from sweeps.execution.tuning import run_on_tune

    workers, display = Workers.fitting(study.header.resources, backlog.store.open_draft("run")), Display()
    with display.stages() as show:
        run_on_tune(Dispatcher(backlog, workers, show, display.warn, rounds), waiting_trial(seconds, processes))


def simulate(workspace: Workspace, gpus: int, seeds: int, pack: str, seconds: dict[str, float]) -> list[StageRecord]:
    study = load_study("table1", seeds, [f"resources.pack={pack}"])
    graph = build_graph(study, lambda request: KEYS, "fp32")
    with logical_gpus(gpus), workspace.held(study.name, print):
        record = StudyRecord.of(graph, lambda request: KEYS, "fp32", None).save(workspace.study(study.name), print)
        with TrackingWriter(study.name, workspace, None, Display()) as writer:
            writer.show(record, None)
            writer.start()
            wait_through(study, Backlog(graph.stages(), workspace.store), seconds, min(gpus, 3 * seeds))
    return [workspace.store.record(stage.key) for stage in graph.stages()]


def search(workspace: Workspace) -> None:
    """The searches have the default budget, batch and seeds."""
    gpus, store = 16, workspace.store
    study = load_study({"grid": {"adaptation": ["ADA", "DANN", "CORAL", "MMD"]}, "search": {"budget": 20}})
    searching = Searching(study, lambda request: KEYS, "fp32", None, workspace.study(study.name))
    backlog = Backlog([], store)

    def rounds() -> Iterator[bool]:
        ahead = searching.stages_ahead()
        for stages in searching.rounds(lambda key: random.Random(key).random(), backlog.has_ended):
            backlog.add([*stages, *ahead])
            if not stages:
                yield True
        backlog.add(build_graph(searching.final_study(), lambda request: KEYS, "fp32").stages())

    with logical_gpus(gpus), workspace.held(study.name, print):
        next(going := rounds())
        seconds = {"pretrain": 4, "adapt": 12, "validate": 0.2, "evaluate": 0.2}
        wait_through(study, backlog, seconds, 12, going)
    stages = [store.record(key) for key in store.finished()]
    first, searched = min(one.started for one in stages), max(one.ended for one in stages if one.kind == "validate")
    for name, last in (("searches", searched), ("whole study", max(one.ended for one in stages))):
        working = sum(max(0, min(one.ended, last) - one.started) for one in stages)
        print(f"{working / gpus / (last - first):.1%} of {gpus} GPUs busy over the {last - first:.0f} s of the {name}")
    print(f"{len({one.hardware for one in stages})} worker processes did the work")


def busy(workspace: Workspace) -> None:
    gpus = 64
    stages = simulate(workspace, gpus, 20, "auto", {"pretrain": 4, "adapt": 12, "evaluate": 0.2})
    ended = {stage.key: stage.ended for stage in stages}
    first = min(stage.started for stage in stages)
    moments = np.arange(first, max(ended.values()), 0.05)[:, None]
    ready = np.array([ended.get(stage.parent or "", first) for stage in stages])
    starts, ends = np.array([(stage.started, stage.ended) for stage in stages]).T
    enough = ((ready <= moments) & (moments < ends)).sum(axis=1) >= gpus
    working = ((starts <= moments) & (moments < ends)).sum(axis=1)
    print(
        f"{working[enough].mean() / gpus:.1%} of {gpus} GPUs busy, over the {0.05 * enough.sum():.0f} s with "
        "enough ready stages"
    )


def scale(workspace: Workspace) -> None:
    stages = simulate(workspace, 2, 200, "1", dict.fromkeys(("pretrain", "adapt", "evaluate"), 0))
    ends = np.sort([stage.ended for stage in stages if stage.kind == "adapt"])
    paces = [f"{1000 * np.ptp(part) / len(part):.0f}" for part in np.array_split(ends, 4)]
    print(f"{len(stages):,} stages. Milliseconds per adaptation, by quarter: {', '.join(paces)}")
    print(f"Driver's peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    for command in (["plan", "table1", "--seeds", "200"], ["status"]):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "sweeps", *command, "--out", str(workspace.root)], check=True, capture_output=True
        )
        print(f"{command[0]}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"busy": busy, "search": search, "scale": scale}[sys.argv[1]](Workspace.at(folder))
