"""Steps per second of `scenesweep run`, beside both peers on the same work. Name some works to run only those.

The product's steady figure includes its validation, checkpoints and tracking, and its whole figure includes everything
else too: Ray, compilation, evaluation and the report. Features are made beforehand, as the peers' are.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch

import sweeps
from benchmarks.peer import Rate, Work, measure
from benchmarks.product import PAPER_SHAPE, run, stages_of
from sweeps.environment import environment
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
PEER_SECONDS = 15


class Product(NamedTuple):
    steady: float
    steps: int
    seconds: float
    peak_gpu_bytes: int


def study_of(work: Work, gpu: bool) -> tuple[str, int, list[str]]:
    """Returns the study that does this work, its epochs and its settings. On a CPU it takes about a minute."""
    if work.method == "task 1":
        clips, epochs = (695, 20) if gpu else (100, 8)
        synthetic = f"synthetic={{classes: 10, source_clips: {clips}, target_clips: 1, test_clips: 1}}"
        return "dcase-task1", epochs, [synthetic, "data.fraction=1", f"pretrain={{epochs: {epochs}, warmup_steps: 10}}"]
    adapts, light = work.method != "pretrain", work.model == "kaggle"
    # On a GPU, these are Table 1's 5,024 clips.
    clips, epochs = (558, 30 if light else 4) if gpu else (23, 12) if light else (4, 5)
    settings = [
        f"grid={{adaptation: [{work.method if adapts else 'none'}]}}",
        f"synthetic={{classes: 10, source_clips: {clips}, target_clips: 2, test_clips: 1}}",
        PAPER_SHAPE[work.frames],
        f"model.name={work.model}",
        f"pretrain={{epochs: {1 if adapts else epochs}, batch: {work.batch}, patience: none}}",
        *([f"adapt={{epochs: {epochs}, warmup: 0}}"] if adapts else []),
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


def best_peer(work: Work, compiled: bool, gpu: bool, folder: Path) -> tuple[int, Rate]:
    """The number of trials at which it is fastest, and its rate there."""
    cores, clock, rates = joblib.cpu_count(), time.perf_counter(), {}
    with connected(None):
        ray_start = time.perf_counter() - clock
        for trials in [own for own in (1, 2, 4, 8, 16) if own <= cores] if gpu else [cores]:
            try:
                rate = measure(work, compiled, trials, gpu, PEER_SECONDS, folder / f"{compiled}{trials}")
            except torch.OutOfMemoryError:
                break
            rates[trials] = Rate(rate.steps_per_second, ray_start + rate.start_up)
    return max(rates.items(), key=lambda item: item[1])


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    gpu = torch.cuda.is_available()
    print(f"Hardware: {torch.cuda.get_device_name() if gpu else f'{joblib.cpu_count()} CPU cores'}")
    for name in sys.argv[1:] or WORKS:
        # Everyone starts with nothing compiled.
        with tempfile.TemporaryDirectory() as folder, environment({"TORCHINDUCTOR_CACHE_DIR": f"{folder}/compiled"}):
            ours = product(WORKS[name], Path(folder) / "runs", gpu)
            memory = f", {ours.peak_gpu_bytes / 1e9:.1f} GB of GPU memory" if gpu else ""
            print(
                f"{name}: {ours.steady:,.2f} steps/s steady; {ours.steps:,} steps in {ours.seconds:.0f} s whole{memory}"
            )
            for compiled in (False, True):
                trials, peer = best_peer(WORKS[name], compiled, gpu, Path(folder))
                whole = peer.start_up + ours.steps / peer.steps_per_second
                print(
                    f"  {'compiled' if compiled else 'plain'} peer, {trials} trials: {peer.steps_per_second:,.2f} "
                    "steps/s "
                    f"after {peer.start_up:.0f} s. scenesweep is {ours.steady / peer.steps_per_second:.2f} times "
                    "as fast "
                    f"steady, and {whole / ours.seconds:.2f} times whole",
                    flush=True,
                )


if __name__ == "__main__":
    main()
