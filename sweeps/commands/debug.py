"""`run --debug`: a few steps of each distinct stage, on real features and in this process. No stage is stored."""

import os
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TypedDict

import torch

from asc.digest import digest
from asc.disk import require_disk
from asc.engine.backend import torch_settings_restored
from asc.engine.hardware import best_device, describe, fastest_precision
from asc.settings import Precision
from asc.variables import environment
from sweeps.config.study import Study
from sweeps.data.datasets import Corpora, Datasets
from sweeps.graph import Template, build_graph
from sweeps.preflight.capacity import require_within_limit
from sweeps.preflight.data import check_datasets
from sweeps.preflight.dry_run import without_rates
from sweeps.progress import Display
from sweeps.records.study import StudyRecord
from sweeps.search.searching import every_template
from sweeps.workspace import Workspace
from trainables.stages.dispatch import work_on
from trainables.store.folders import Store, latest_values, read_history
from trainables.store.sampling import sampled, share_for
from trainables.store.scratch import write_indices
from trainables.trial_run import STEPS
from trainables.work import Member, Pack


class TriedStage(TypedDict):
    stage: str
    seconds: float
    diverged: bool
    metrics: dict[str, float]
    """The losses and validation scores of a training's few steps."""


def debug_study(study: Study, corpora: Corpora, workspace: Workspace, display: Display) -> list[TriedStage]:
    """Lets any error of a stage pass, with its traceback."""
    corpora.require(study)
    device = best_device(allow_gpu=study.header.resources.gpus != 0)
    precision = fastest_precision(device)
    datasets, templates = _with_features(study, corpora, workspace, display, precision)
    labels = StudyRecord.of(build_graph(study, datasets.keys_of, precision), datasets.keys_of, precision, None).labels
    display.say(f"Trying a few steps of each stage with seed {study.seeds[0]}, on {describe(device)}.")
    tried, keys = [], dict[str, str]()
    # If the calling program has started Ray, that has put its remote debugger behind `breakpoint()`.
    debugger = {"PYTHONBREAKPOINT": ""} if os.environ.get("PYTHONBREAKPOINT", "").startswith("ray.") else {}
    with tempfile.TemporaryDirectory() as folder, torch_settings_restored(), environment(debugger):
        store = _scratch(Path(folder), datasets, templates)
        try:
            for template in templates:
                spec, parent = template.spec.shortened(1), keys[template.parent.id] if template.parent else None
                key = keys[template.id] = digest(without_rates(spec), template.dataset, parent)
                if not store.stage(key).exists():
                    pack = Pack(
                        store=folder,
                        dataset=template.dataset,
                        spec=spec,
                        members=[Member(key=key, seed=study.seeds[0], parent=parent)],
                        threads=torch.get_num_threads(),
                        gpus=float(device.type == "cuda"),
                    )
                    tried.append(_try(pack, labels.get(template.id, "of a candidate"), display))
        finally:
            study.user_files.provide()
    display.say(f"All {len(tried)} distinct stages ran. Nothing was stored.")
    return tried


def _with_features(
    study: Study, corpora: Corpora, workspace: Workspace, display: Display, precision: Precision
) -> tuple[Datasets, list[Template]]:
    """Holds the workspace only if it lacks something, so that a running study need not be waited for."""
    with ExitStack() as stack:
        hold = cache(lambda: stack.enter_context(workspace.held(f"run --debug {study.name}", display.say)))
        if not workspace.exists() or (corpora.generated and not workspace.store.corpus(corpora.generated).exists()):
            hold()
            corpora.generate(study, workspace, display)
        datasets = Datasets(study, corpora, workspace, display)
        templates = every_template(study, datasets.keys_of, precision)
        check_datasets(templates, datasets)
        require_within_limit(templates)
        if size := datasets.unextracted()[1]:
            hold()
            require_disk(workspace.store.root, size, "The study's features")
            datasets.prepare(templates)
    return datasets, templates


def _scratch(folder: Path, datasets: Datasets, templates: list[Template]) -> Store:
    """Returns a store with the real features, the user's files, and a sample of each dataset."""
    store = Store(folder)
    (folder / "features").symlink_to(datasets.workspace.store.root / "features")
    datasets.study.user_files.copy_into(store)
    for key, request in {template.dataset: template.request for template in templates}.items():
        indices = datasets.get(request).indices()
        # The datasets of one corpus must shrink alike, since one stage's pseudo-labels are for the next one's clips.
        specs = [template.spec for template in templates if template.request.role == request.role]
        write_indices(store, key, sampled(indices, *share_for(STEPS, specs, indices)))
    return store


def _try(pack: Pack, label: str, display: Display) -> TriedStage:
    store, key, kind = Store(Path(pack.store)), pack.members[0].key, pack.spec.kind
    name, clock = label if label.startswith(kind) else f"{kind} {label}", time.perf_counter()
    try:
        with torch.random.fork_rng(devices=[]):
            list(work_on(pack))
    except Exception as error:
        error.add_note(f"This happened in the stage: {name}.")
        raise
    metrics = latest_values(read_history(store.stage(key)))
    metrics = {metric: value for metric, value in metrics.items() if metric not in ("epoch", "time")}
    stage = TriedStage(
        stage=name, seconds=time.perf_counter() - clock, diverged=store.record(key).diverged, metrics=metrics
    )
    figures = [*(f"{metric} {value:.3g}" for metric, value in metrics.items()), f"{stage['seconds']:.1f} s"]
    display.say(f"{name}: {', '.join(['diverged', *figures] if stage['diverged'] else figures)}")
    return stage
