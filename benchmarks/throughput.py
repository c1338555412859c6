"""Steady pretraining throughput of `scenesweep run`, beside the plain peer on the same hardware.

The product's figure includes its validation, checkpoints and tracking. The peer has none of those.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import torch

from sweeps.cluster.connection import connected
from sweeps.record import StudyRecord
from trainables.dataset import TrainingIndex
from trainables.store import Store, read_history

PEER_SECONDS = 20


def product_steps_per_second(out: Path, gpu: bool) -> float:
    seeds, epochs, clips = (20, 40, 558) if gpu else (joblib.cpu_count(), 6, 36)
    settings = [
        "grid={adaptation: [none]}",
        f"synthetic={{classes: 10, source_clips: {clips}, target_clips: 2, test_clips: 1}}",
        # The generated clips are short, so a small hop gives the paper's 64 × 431.
        "features={sample_rate: 16000, seconds: 1.48, fft: 512, hop: 55}",
        f"pretrain={{epochs: {epochs}, patience: none}}",
    ]
    command = [sys.executable, "-m", "sweeps", "run", "table1", "--out", str(out), "--seeds", str(seeds)]
    subprocess.run([*command, *(f"--set={setting}" for setting in settings)], check=True, stdout=subprocess.DEVNULL)

    store, record = Store(out / "store"), StudyRecord.load(out / "table1")
    assert record
    index = TrainingIndex.load(store.dataset(record.cells[0].dataset))
    ends = np.array(
        [[epoch["time"] for epoch in read_history(store.stage(keys[0]))] for _, keys in record.chain_keys(0)]
    )
    # From when every seed has its first epoch, and with it compilation, behind it until the first seed ends.
    start, stop = ends[:, 0].max(), ends[:, -1].min()
    if start >= stop:
        raise SystemExit("The seeds did not all train at once, so there is no steady stretch to measure.")
    epochs_done = sum(np.diff(np.interp([start, stop], own, np.arange(epochs)))[0] for own in ends)
    return float(epochs_done * (len(index.source_labels) // 16) / (stop - start))


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    gpu, cores = torch.cuda.is_available(), joblib.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        product = product_steps_per_second(Path(folder) / "runs", gpu)
        with connected(None):
            from benchmarks.peer import steps_per_second

            counts = [trials for trials in (1, 2, 4, 8, 16) if trials <= cores] if gpu else [cores]
            peers = {trials: steps_per_second(trials, gpu, PEER_SECONDS, folder) for trials in counts}
    print(f"Hardware: {torch.cuda.get_device_name() if gpu else f'{cores} CPU cores'}")
    for trials, rate in peers.items():
        print(f"Plain peer, {trials} trials: {rate:,.1f} steps/s")
    print(f"scenesweep run: {product:,.1f} steps/s, {product / max(peers.values()):.2f} times the best peer")


if __name__ == "__main__":
    main()
