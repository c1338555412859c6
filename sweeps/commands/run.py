"""The main job: run what the store lacks, then report."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from analysis.report.filenames import RESOLVED_STUDY
from analysis.tables.table import Table
from asc.disk import require_disk
from asc.errors import InputError
from asc.settings import Precision
from sweeps.config.resolving import resolved_yaml
from sweeps.config.study import Study
from sweeps.data.dataset import Dataset
from sweeps.data.datasets import Corpora, Datasets
from sweeps.estimate.forecast import Forecast
from sweeps.execution.backlog import Backlog
from sweeps.execution.connection import check_address
from sweeps.execution.dispatcher import Dispatcher
from sweeps.execution.readiness import Cluster
from sweeps.graph import Stage, Template, build_graph, templates_of
from sweeps.preflight.capacity import require_a_cell_within_limits, require_memory, require_within_limit, stored_bytes
from sweeps.preflight.data import check_datasets
from sweeps.preflight.dry_run import dry_run
from sweeps.progress import Display, ShowStages, Snapshot, summarise
from sweeps.records.journal import JOURNAL_FILE, Journal
from sweeps.records.study import Origin, StudyRecord, recorded_precision, require_own_folder
from sweeps.results.report_cache import ReportCache
from sweeps.search.searching import Searching, every_template
from sweeps.tracking.database import require_own_database, tracked_state
from sweeps.tracking.writer import TrackingWriter, check_uri
from sweeps.workspace import Workspace
from trainables.failures import error_counts
from trainables.specs import TRAININGS

PRELOAD_SECONDS = 1.0


@dataclass(frozen=True)
class Outcome:
    folder: Path
    record: StudyRecord | None
    table: Table | None
    """Both are None if failures kept a search from its end."""
    errors: dict[str, int]
    """How many stages failed with each message."""


def run_study(
    study: Study,
    corpora: Corpora,
    workspace: Workspace,
    address: str | None,
    nodes: int | None,
    tracking_uri: str | None,
    display: Display,
) -> Outcome:
    corpora.require(study)
    check_address(address)
    if nodes is not None and (not address or nodes < 1):
        raise InputError("--nodes counts the worker nodes of the cluster at --address. It needs both, and at least 1.")
    if tracking_uri:
        check_uri(tracking_uri)
    else:
        require_own_database(workspace)
        if os.environ.get("MLFLOW_TRACKING_URI"):
            display.warn(
                "MLFLOW_TRACKING_URI is set, but this run is tracked in its workspace. To track it there instead, give "
                '--tracking-uri "$MLFLOW_TRACKING_URI".'
            )
    folder = workspace.study(study.name)
    require_own_folder(folder, display.say)
    with workspace.held(study.name, display.say):
        with TrackingWriter(study.name, workspace, tracking_uri, display) as writer:
            with ExitStack() as ray:
                cluster = Cluster(study.header.resources, workspace.store, address, ray, display, nodes)
                run = Run(checked_datasets(study, corpora, workspace, display), cluster, writer)
                run.train()
            record, errors = run.record, error_counts(run.backlog.errors)
            if record is None:
                return Outcome(folder, None, None, errors)
            cached = None if errors else ReportCache.valid(record, workspace)
            if (
                cached
                and cached.tracked
                and not tracking_uri
                and cached.tracked == tracked_state(workspace, study.name)
            ):
                return Outcome(folder, record, cached.table, errors)
            writer.start()
            if cached is None:
                from sweeps.commands.report import report_study

                outputs = report_study(record, workspace.store, folder, display)
                cached = ReportCache.issue(record, workspace, outputs.table, outputs.files)
            writer.outputs = [folder / name for name in cached.files]
        cached.tracked = tracked_state(workspace, study.name) if writer.complete and not tracking_uri else None
        cached.save(record, workspace)
    return Outcome(folder, record, cached.table, errors)


def checked_datasets(study: Study, corpora: Corpora, workspace: Workspace, display: Display) -> Datasets:
    """Bad data and bad modules are refused here, before anything starts. The workspace must be held."""
    corpora.generate(study, workspace, display)
    datasets = Datasets(study, corpora, workspace, display)
    templates = every_template(study, datasets.keys_of)
    check_datasets(templates, datasets)
    require_within_limit(templates)
    study.user_files.copy_into(workspace.store)
    dry_run(templates, study.user_files, workspace.store)
    require_a_cell_within_limits(study, templates)
    return datasets


def _origin(datasets: Datasets, precision: Precision) -> Origin:
    study, corpora = datasets.study, datasets.corpora
    data, pretraining = (
        str(path.absolute()) if path and not corpora.generated else None for path in (corpora.data, corpora.pretraining)
    )
    options = {"--data": data, "--pretrain-data": pretraining, "--out": str(datasets.workspace.root)}
    words = ["scenesweep", "run", RESOLVED_STUDY, *(word for pair in options.items() for word in pair if pair[1])]
    command = shlex.join(map(str, words))
    if folders := study.user_files.import_folders:
        command = f"PYTHONPATH={shlex.quote(os.pathsep.join(sorted(map(str, folders))))} {command}"
    text = resolved_yaml(study, precision, generates_audio=bool(corpora.generated))
    return Origin(study=text, command=command)


def _preloading(show: ShowStages) -> ShowStages:
    """Loads the report's libraries once Tune has asked for its workers, since the driver then only waits for them."""
    due = time.monotonic() + PRELOAD_SECONDS

    def show_and_load(snapshot: Snapshot) -> None:
        show(snapshot)
        if time.monotonic() > due:
            import analysis.report.page  # noqa: F401

    return show_and_load


class Run:
    """Trains the stages of a study's searches, and then those of its cells. Ray starts only if it is needed."""

    def __init__(self, datasets: Datasets, cluster: Cluster, writer: TrackingWriter) -> None:
        self.datasets, self.cluster, self.writer = datasets, cluster, writer
        self.study, self.display, self.store = datasets.study, datasets.display, datasets.workspace.store
        self.folder = datasets.workspace.study(self.study.name)
        forecast = Forecast.load(datasets.workspace, self.study.name)
        self.backlog = Backlog(
            [], self.store, lambda one: forecast.epoch_seconds(one, datasets.keys_of) if forecast else None
        )
        self.record: StudyRecord | None = None

    def train(self) -> None:
        rounds = self._rounds()
        if next(rounds, False):
            from sweeps.execution.tuning import run_on_tune

            self.writer.start()
            with self.display.stages(in_rounds=self.study.search is not None) as show:
                workers, demand = self.cluster.workers, self.cluster.demand()
                run_on_tune(Dispatcher(self.backlog, workers, _preloading(show), self.display.warn, rounds, demand))
            self.display.say(summarise(self.backlog.tallies()))

    def _rounds(self) -> Iterator[bool]:
        """Pauses whenever it must wait for stages of the backlog."""
        study, keys_of, generated, precision = (
            self.study,
            self.datasets.keys_of,
            self.datasets.corpora.generated,
            self._precision(),
        )
        journal = None
        if study.search:
            searching = Searching(study, keys_of, precision, generated, self.folder)
            journal = searching.journal
            yield from self._search(searching)
            if not journal.finished:
                return
            study = searching.final_study()

        graph = build_graph(study, keys_of, precision)
        waiting = self._admit(graph.stages())
        trainings = sum(tally.waiting for kind, tally in self.backlog.tallies().items() if kind in TRAININGS)
        self.display.say(
            f"{study.name}: {len(graph.chains)} cells × {len(study.seeds)} seeds, {trainings} trainings to run."
        )
        record = StudyRecord.of(graph, keys_of, precision, generated, journal)
        record.data_warnings, record.origin = self.datasets.warnings, _origin(self.datasets, precision)
        record.corpora = self.datasets.places
        self.record = record.save(self.folder, self.display.say)
        self._warn_of_reuse(self.record)
        if journal is None and Journal.load(self.folder):
            (self.folder / JOURNAL_FILE).unlink(missing_ok=True)
        self.backlog.labels |= self.record.labels
        self.writer.show(self.record, journal)
        if waiting:
            yield True

    def _search(self, searching: Searching) -> Iterator[bool]:
        journal, ahead, is_news = searching.journal, searching.stages_ahead(), False
        announced = None

        def publish() -> None:
            journal.corpora = self.datasets.places
            journal.save(self.folder)
            self.backlog.labels |= journal.labels
            self.writer.show(None, journal)

        for stages in searching.rounds(self._score, self.backlog.has_ended):
            if stages:
                self._admit([*stages, *ahead])
                ahead, is_news = [], True
                continue
            if is_news:
                scored = sum(len(results.candidates) for results in journal.results)
                budget = sum(results.budget for results in journal.results)
                if scored != announced:
                    self.display.say(f"{self.study.name}: {scored} of {budget} candidates scored.")
                announced = scored
                publish()
            is_news = False
            yield True
        publish()

    def _admit(self, stages: list[Stage]) -> bool:
        """Adds stages to the backlog, and says whether any of them has to run."""
        templates = templates_of(stages)
        check_datasets(templates, self.datasets)
        self._require_room(stages)
        self.datasets.prepare(templates)
        for key in sorted(self.store.finished().intersection(stage.key for stage in stages)):
            if self.store.sound_record(key) is None:
                self.display.warn(f"Stage {key} was damaged, and runs again.")
                self.store.remove(self.store.stage(key))
        self.backlog.add(stages)
        # Nodes that cannot work are refused here, before the study's record changes.
        return not self.backlog.exhausted and bool(self.cluster.workers)

    def _require_room(self, stages: list[Stage]) -> None:
        def dataset_of(template: Template) -> Dataset:
            return self.datasets.get(template.request)

        finished = self.store.finished()
        missing = [stage for stage in stages if stage.key not in finished]
        size = self.datasets.unextracted(templates_of(stages))[1] + stored_bytes(missing, dataset_of)
        require_disk(self.store.root, size, "The study's features and stages")
        if missing and self.cluster.is_local_cpu():
            import joblib

            require_memory(missing, dataset_of, max(1, joblib.cpu_count() // self.study.header.resources.cpus))

    def _score(self, key: str) -> float | None:
        record = self.store.sound_record(key)
        return float(record.results["score"]) if record else None

    def _precision(self) -> Precision:
        return recorded_precision(self.folder, self.store) or self.cluster.fastest_precision()

    def _warn_of_reuse(self, record: StudyRecord) -> None:
        """Keys leave the acceleration out, so naming one does not train a finished stage again."""
        named = self.study.header.resources.acceleration
        if named == "auto":
            return
        trainings = (key for stage in record.stages.values() if stage.kind in TRAININGS for key in stage.keys)
        ways = [found.results.get("acceleration") for key in trainings if (found := self.store.sound_record(key))]
        if others := [way for way in ways if way and way not in named]:
            self.display.warn(
                f"{len(others):,} finished trainings are reused, although they ran {' or '.join(sorted(set(others)))}. "
                f"To train them {' or '.join(named)}, name another workspace with --out."
            )
