"""`plan --measure`: times a few steps of each distinct stage on the workers that a run would have."""

import importlib
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from asc.parallel import no_progress
from asc.settings import Precision
from sweeps.data.dataset import Dataset
from sweeps.data.datasets import Datasets
from sweeps.estimate.forecast import Forecast, shape_of
from sweeps.execution.readiness import Cluster
from sweeps.graph import Template
from sweeps.records.study import recorded_precision
from trainables.originals import receive_originals
from trainables.timing.costs import Cost, Probe
from trainables.work import Pack
from trainables.worker import tune_process

SAMPLE_CLIPS = 64
# Workers slow each other down, so many are timed at once. More than this would only repeat the answer.
MAX_TIMED_WORKERS = 64


def measure(templates_at: Callable[[Precision], list[Template]], datasets: Datasets, address: str | None) -> Forecast:
    """Each template comes after its parent."""
    study, store, clock = datasets.study, datasets.workspace.store, time.perf_counter()
    with ExitStack() as stack:
        cluster = Cluster(study.header.resources, store, address, stack, datasets.display)
        workers = cluster.workers
        precision = recorded_precision(datasets.workspace.study(study.name), store) or cluster.fastest_precision()
        # Connecting has set what must be set before Ray is imported.
        import ray

        # A run waits for these too.
        for module in ("sweeps.execution.tuning", "sweeps.tracking.mirror"):
            importlib.import_module(module)
        templates, probes = templates_at(precision), dict[str, Probe]()
        for one in templates:
            shape, parent = (
                shape_of(one, datasets.keys_of),
                shape_of(one.parent, datasets.keys_of) if one.parent else None,
            )
            probes.setdefault(shape, Probe(shape=shape, parent=parent, spec=one.spec, dataset=one.dataset))
        used = {template.dataset: datasets.get(template.request) for template in templates}
        indices = {key: used[key].indices() for key in {probe.dataset for probe in probes.values()}}
        datasets.display.say(f"Timing {len(probes)} kinds of stage.")

        count, seeds = workers.count(), min(len(study.seeds), workers.pack_limits["pretrain"])
        model = workers.pack(store, templates[0], [])
        actor: Any = ray.remote(Timer).options(
            num_cpus=workers.cpus, num_gpus=workers.gpus, label_selector=workers.label_selector
        )
        timers = [actor.remote() for _ in range(min(count, MAX_TIMED_WORKERS))]
        try:
            hardware = ray.get([timer.start.remote(model) for timer in timers])
            start_up = time.perf_counter() - clock
            timed = ray.get([timer.time.remote(list(probes.values()), indices, model, seeds) for timer in timers])
        finally:
            for timer in timers:
                ray.kill(timer)
    return Forecast(
        hardware=" and ".join(sorted(set(hardware))),
        precision=precision,
        workers=count,
        pack_limits=workers.pack_limits,
        start_up=start_up,
        seconds_per_clip=_extraction_pace(next(iter(used.values()))),
        costs={shape: _mean([own[shape] for own in timed]) for shape in probes},
    )


class Timer:
    def start(self, pack: Pack) -> str:
        tune_process()
        receive_originals(Path(pack.marker))
        import trainables.timing.miniature  # noqa: F401
        from asc.engine.hardware import best_device, describe

        return describe(best_device(pack.gpus > 0))

    def time(self, *arguments: Any) -> dict[str, Cost]:
        from trainables.timing.miniature import time_stages

        return time_stages(*arguments)


def _mean(costs: list[Cost]) -> Cost:
    seconds = {name: statistics.fmean(getattr(cost, name) for cost in costs) for name in ("first", "setup", "epoch")}
    return costs[0].model_copy(update=seconds)


def _extraction_pace(dataset: Dataset) -> float:
    from asc.features.cache import extract

    clips = list(dataset.rows.values())[:SAMPLE_CLIPS]
    with tempfile.TemporaryDirectory() as folder:
        # The first call loads the libraries.
        for sample in (clips[:1], clips):
            clock = time.perf_counter()
            extract(dataset.source.root, sample, dataset.request.features, Path(folder), no_progress)
    return (time.perf_counter() - clock) / len(clips)
