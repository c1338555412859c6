"""The main job: run what the store lacks, then report."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from asc.errors import InputError
from asc.settings import Precision
from sweeps.backlog import Backlog, error_counts
from sweeps.cluster.connection import connected
from sweeps.cluster.dispatcher import Dispatcher
from sweeps.cluster.workers import Workers, local_precision
from sweeps.code import store_code, try_code
from sweeps.datasets import Datasets, generate_synthetic
from sweeps.display import Display, summarise
from sweeps.graph import Stage, build_graph
from sweeps.record import StudyRecord
from sweeps.study import Study
from sweeps.tracking.follower import Follower, check_uri
from sweeps.workspace import Workspace
from trainables.store import Store

if TYPE_CHECKING:
    from analysis.outputs import Outputs


@dataclass(frozen=True)
class Outcome:
    outputs: "Outputs"
    errors: dict[str, int]
    """How many stages failed with each message."""


def run_study(
    study: Study,
    data: Path | None,
    workspace: Workspace,
    address: str | None,
    tracking_uri: str | None,
    display: Display,
) -> Outcome:
    if data is None and study.header.synthetic is None:
        raise InputError(f"{study.name} needs a corpus. Name its folder or manifest with --data.")
    if tracking_uri:
        check_uri(tracking_uri)
    folder, store = workspace.study(study.name), workspace.store

    with workspace.held(study.name, display.say), ExitStack() as tracking:
        corpus = data or generate_synthetic(study, workspace, display)
        datasets = Datasets(study, corpus, workspace, display)
        store_code(study.code, store)
        for config in (combination.config for combination in study.combinations):
            try_code(config, len(datasets.split_of(config).classes), study.code, store)
        datasets.prepare()
        with ExitStack() as ray:
            workers: Workers | None = None

            def connect() -> Workers:
                nonlocal workers
                if workers is None:
                    ray.enter_context(connected(address))
                    workers = Workers.fitting(study.header.resources, store)
                    if address:
                        workers.check_nodes()
                return workers

            precision = recorded_precision(folder) or (
                connect().fastest_precision() if address else local_precision(study.header.resources.gpus != 0)
            )
            graph = build_graph(study, datasets.keys_of, precision)
            stages = graph.stages()
            _remove_damaged(stages, store, display)
            backlog = Backlog(stages, store)
            trainings = sum(tally.waiting for kind, tally in backlog.tallies().items() if kind != "evaluate")
            display.say(
                f"{study.name}: {len(graph.chains)} cells × {len(study.seeds)} seeds, {trainings} trainings to run."
            )
            if not backlog.exhausted:
                connect()
                from sweeps.cluster.tuning import run_on_tune

            record = StudyRecord.of(graph, datasets.keys, precision, None if data else corpus.name).save(folder)
            follower = tracking.enter_context(Follower(record, workspace, tracking_uri, display))
            if not backlog.exhausted:
                with display.stages() as show:
                    run_on_tune(Dispatcher(backlog, connect(), show))
                display.say(summarise(backlog.tallies()))

        from sweeps.reporting import report_study

        outputs = report_study(record, store, folder)
        follower.outputs = outputs.files
    return Outcome(outputs, error_counts(backlog.errors))


def _remove_damaged(stages: list[Stage], store: Store, display: Display) -> None:
    for key in sorted(store.finished().intersection(stage.key for stage in stages)):
        if store.sound_record(key) is None:
            display.warn(f"Stage {key} was damaged, and runs again.")
            store.remove(store.stage(key))


def recorded_precision(folder: Path) -> Precision | None:
    """`auto` is settled once per study: other hardware must not split its seeds between two precisions."""
    record = StudyRecord.load(folder)
    return record.auto_precision if record else None
