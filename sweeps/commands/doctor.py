"""`scenesweep doctor`: what this machine has, and whether its fast path trains as the eager one does."""

import os
import platform
import shutil
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict, get_args

import joblib
import torch

from asc.engine.acceleration import obstacle
from asc.engine.backend import Backend, torch_settings_restored
from asc.engine.hardware import CPU, architecture, describe, fastest_precision, gpu_problem
from asc.engine.lanes import open_lane
from asc.engine.training import Training
from asc.features.clips import Clips, LabelledClips
from asc.methods.supervised import Pretraining
from asc.models.kaggle import KaggleSettings
from asc.normalization.base import NoNormalization
from asc.schedules import PretrainSettings
from asc.settings import Acceleration, FeatureSettings
from sweeps.progress import Display
from trainables.node import library_versions

CLASSES, CLIPS = 10, 160


class Gpu(TypedDict):
    description: str | None
    problem: str | None


class Trial(TypedDict):
    """One way to run the steps of the Kaggle CNN's pretraining, for a single seed."""

    steps_per_second: float | None
    problem: str | None


class Diagnosis(TypedDict):
    versions: dict[str, str]
    system: str
    compiler: str | None
    python_headers: bool
    gpus: list[Gpu]
    device: str
    precision: str
    trials: dict[Acceleration, Trial]
    healthy: bool
    """Whether every GPU can be used, and every way that was tried works."""


@torch_settings_restored()
def diagnose(display: Display) -> Diagnosis:
    gpus = [_examine_gpu(index) for index in range(torch.cuda.device_count())]
    usable = [index for index, gpu in enumerate(gpus) if not gpu["problem"]]
    if usable:
        torch.cuda.set_device(usable[0])
    device = torch.device("cuda") if usable else CPU
    precision, trials = fastest_precision(device), {}
    ways: tuple[Acceleration, ...] = get_args(Acceleration) if usable else ("eager",)
    for way in ways:
        display.say(f"Trying the {way} step.")
        trials[way] = _try(Backend.on(device, precision, way))
    return Diagnosis(
        versions=library_versions() | {"mlflow": version("mlflow"), "cuda": torch.version.cuda or "none"},
        system=f"{platform.platform()}, {joblib.cpu_count()} cores of {describe(CPU)}",
        # Triton looks for these, in this order.
        compiler=shutil.which(os.environ["CC"]) if "CC" in os.environ else shutil.which("gcc") or shutil.which("clang"),
        python_headers=(Path(sysconfig.get_path("include")) / "Python.h").is_file(),
        gpus=gpus,
        device=describe(device),
        precision=precision,
        trials=trials,
        healthy=len(usable) == len(gpus) and not any(trial["problem"] for trial in trials.values()),
    )


def _examine_gpu(index: int) -> Gpu:
    if problem := gpu_problem(index):
        return Gpu(description=None, problem=problem)
    card = torch.cuda.get_device_properties(index)
    return Gpu(description=f"{card.name}, {architecture(index)}, {card.total_memory / 1e9:.0f} GB", problem=None)


def _try(backend: Backend) -> Trial:
    if problem := obstacle(_sample_training, backend):
        return Trial(steps_per_second=None, problem=problem)
    lane = open_lane(_sample_training(backend))
    with lane.between_steps():
        steps = len(lane.training.begin_epoch())
    clock = time.perf_counter()
    for _ in range(steps):
        lane.advance()
    with lane.between_steps():
        # Reading the loss waits for the last step.
        lane.training.end_epoch()
    return Trial(steps_per_second=steps / (time.perf_counter() - clock), problem=None)


def _sample_training(backend: Backend) -> Training:
    """The full-size network, on noise whose level tells the class."""
    settings, rows = FeatureSettings(), torch.arange(CLIPS)
    labels = rows % CLASSES
    noise = torch.randn(CLIPS, settings.bands, settings.frames, generator=torch.Generator().manual_seed(0))
    unchanged = torch.tensor([0.0, 1.0, 0.0])[None, :, None].repeat(CLIPS, 1, settings.bands)
    clips = Clips(*(tensor.to(backend.device) for tensor in (noise + labels[:, None, None], rows, unchanged)))
    source = LabelledClips(clips, labels.to(backend.device))
    no_validation = LabelledClips(clips.subset(clips.rows[:0]), source.labels[:0])
    model = backend.build(lambda: KaggleSettings().build(settings, CLASSES, NoNormalization()), 0, "model")
    return Pretraining(model, source, no_validation, PretrainSettings(), backend, 0)
