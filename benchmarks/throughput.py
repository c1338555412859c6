"""Steps per second of `scenesweep run`, beside both peers on the same work. Name some works to run only those.

The product's steady figure includes its validation, checkpoints and tracking, and its whole figure includes everything
else too: Ray, compilation, evaluation and the report. Features are made beforehand, as the peers' are. Everyone starts
with nothing compiled, unless TORCHINDUCTOR_CACHE_DIR is set.
"""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch

import sweeps
from benchmarks.peer import Rate, Work, measure
from benchmarks.product import PAPER_SHAPE, compiled_into, run, stages_of
from sweeps.execution.connection import connected
from sweeps.records.study import StudyRecord
from trainables.store.folders import Store, read_history
from trainables.store.indices import TrainingIndex

WORKS = {
    "pretraining": Work("kaggle", "pretrain", 16, 431),
    "ADA": Work("kaggle", "ADA", 16, 431),
    "CADA": Work("kaggle", "CADA", 16, 431),
    "cp-resnet-16": Work("cp-resnet", "pretrain", 16, 500),
    "cp-resnet-4": Work("cp-resnet", "pretrain", 4, 500),
    "se-trans": Work("se-trans", "pretrain", 16, 500),
    "cp-mobile": Work("cp-mobile", "task 1", 256, 65),
}
PEER_SECONDS = {"cpu": 15, "gpu": 2}
# Peers share a GPU in each of these numbers that the cores and the memory allow.
PEER_TRIALS, PEER_BYTES = (2, 4, 8, 16), 4e9


class Product(NamedTuple):
    steady: float
    steps: int
    seconds: float
    peak_gpu_bytes: int


def study_of(work: Work, gpu: bool) -> tuple[str, int, list[str]]:
    """Returns the study that does this work, its epochs and its settings. On a CPU it takes about a minute."""
    if work.method == "task 1":
        clips, epochs = (695, 8) if gpu else (100, 8)
        synthetic = f"synthetic={{classes: 10, source_clips: {clips}, target_clips: 1, test_clips: 1}}"
        return "dcase-task1", epochs, [synthetic, "data.fraction=1", f"pretrain={{epochs: {epochs}, warmup_steps: 10}}"]
    adapts, light = work.method != "pretrain", work.model == "kaggle"
    # On a GPU, the Kaggle CNN has about Table 1's 5,024 clips.
    on_gpu = (508, 15) if adapts else (558, 15) if light else (140, 4)
    clips, epochs = on_gpu if gpu else (23, 12) if light else (4, 5)
    settings = [
        f"grid={{adaptation: [{work.method if adapts else 'none'}]}}",
        f"synthetic={{classes: 10, source_clips: {clips}, target_clips: 2, test_clips: 1}}",
        PAPER_SHAPE[work.frames],
        f"model.name={work.model}",
        f"pretrain={{epochs: {1 if adapts else epochs}, batch: {work.batch}, patience: none}}",
        *([f"adapt={{epochs: {epochs}, warmup: 0}}"] if adapts else []),
        # Table 1 validates every tenth epoch of an adaptation. Here every epoch validates a tenth as many clips.
        *(["data.holdout=0.01"] if adapts and gpu else []),
    ]
    return "table1", epochs, settings


def product(work: Work, out: Path, gpu: bool) -> Product:
    (study, epochs, settings), seeds = study_of(work, gpu), 20 if gpu else joblib.cpu_count()
    sweeps.prepare(study, out=out, overrides=settings, quiet=True)
    seconds = run(study, out, seeds, settings)
    store, record = Store(out / "store"), StudyRecord.load(out / study)
    assert record
    iterations = len(TrainingIndex.load(store.dataset(record.cells[0].dataset)).source_labels) // work.batch
    ends = np.array(
        [[epoch["time"] for epoch in read_history(store.stage(keys[-2]))] for _, keys in record.chain_keys(0)]
    )
    # From when every seed has its first epoch, and with it compilation, behind it until the first seed ends.
    start, stop = ends[:, 0].max(), ends[:, -1].min()
    if start >= stop:
        raise SystemExit("The seeds did not all train at once, so there is no steady stretch to measure.")
    epochs_done = sum(np.diff(np.interp([start, stop], own, np.arange(epochs)))[0] for own in ends)
    peak = max(stage.peak_gpu_bytes or 0 for stage in stages_of(out, study))
    return Product(float(epochs_done * iterations / (stop - start)), seeds * epochs * iterations, seconds, peak)


def peers(works: Sequence[Work], compiled: bool, gpu: bool, folder: Path) -> list[Rate]:
    counts, clock = [joblib.cpu_count()], time.perf_counter()
    if gpu:
        most = min(counts[0], torch.cuda.get_device_properties().total_memory / PEER_BYTES)
        counts = [count for count in PEER_TRIALS if count <= most] or [1]
    with connected(None):
        ray_start = time.perf_counter() - clock
        rates = measure(works, compiled, counts, gpu, PEER_SECONDS["gpu" if gpu else "cpu"], folder)
    return [rate._replace(start_up=ray_start + rate.start_up) for rate in rates]


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    gpu, names, ours = torch.cuda.is_available(), sys.argv[1:] or list(WORKS), {}
    print(f"Hardware: {torch.cuda.get_device_name() if gpu else f'{joblib.cpu_count()} CPU cores'}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in names:
            with compiled_into(folder / name / "compiled"):
                ours[name] = own = product(WORKS[name], folder / name / "runs", gpu)
            memory = f", {own.peak_gpu_bytes / 1e9:.1f} GB of GPU memory" if gpu else ""
            print(f"{name}: {own.steady:,.2f} steps/s steady; {own.steps:,} steps in {own.seconds:.0f} s{memory}")
        for kind in ("plain", "compiled"):
            with compiled_into(folder / "peers"):
                rates = peers([WORKS[name] for name in names], kind == "compiled", gpu, folder / kind)
            for (name, own), peer in zip(ours.items(), rates, strict=True):
                whole = peer.start_up + own.steps / peer.steps_per_second
                print(
                    f"{name}, {kind} peer with {peer.trials} trials: {peer.steps_per_second:,.2f} steps/s after "
                    f"{peer.start_up:.0f} s. scenesweep is {own.steady / peer.steps_per_second:.2f} times as fast "
                    f"steady, and {whole / own.seconds:.2f} times whole"
                )


if __name__ == "__main__":
    main()
