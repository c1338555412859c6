"""A whole `table1` with few epochs: what sharing saves, where the time goes, and how well `plan --measure` predicts it.

On a GPU it has 20 seeds, the full network and the paper's number of clips. On a CPU it has the size of the demo.
"""

import json
import os
import tempfile
from collections import defaultdict
from pathlib import Path

import joblib
import numpy as np
import torch

from asc.variables import environment
from benchmarks.product import PAPER_SHAPE, command, run, stages_of
from trainables.store.folders import Store, read_history

ON_GPU = [
    "synthetic={classes: 10, source_clips: 558, target_clips: 54, test_clips: 96}",
    PAPER_SHAPE[431],
    "pretrain={epochs: 10, patience: none}",
    "adapt.epochs=10",
]


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    gpu = torch.cuda.is_available()
    study, seeds, settings, workers = ("table1", 20, ON_GPU, 1) if gpu else ("demo", 3, [], joblib.cpu_count())
    with tempfile.TemporaryDirectory() as folder, environment({"TORCHINDUCTOR_CACHE_DIR": f"{folder}/compiled"}):
        out = Path(folder) / "runs"
        plan = json.loads(command("plan", study, out, seeds, settings, "--measure", "--json"))
        # Measuring has compiled every shape, and the run finds them in this node's cache.
        compiled = len(list(Path(folder).glob("compiled/fxgraph/*/*/*")))
        seconds = run(study, out, seeds, settings)
        again = len(list(Path(folder).glob("compiled/fxgraph/*/*/*"))) - compiled
        stages, in_epochs, by_kind = stages_of(out, study), 0.0, defaultdict[str, float](float)
        for stage in stages:
            by_kind[stage.kind] += stage.seconds
            if ends := [epoch["time"] for epoch in read_history(Store(out / "store").stage(stage.key))]:
                in_epochs += len(ends) * float(np.median(np.diff(ends))) / stage.results["pack"]
        disk = sum(
            path.stat().st_size for section in ("stages", "features") for path in out.glob(f"store/{section}/*/*")
        )

    print(f"Sharing: {plan['trainings']:,} trainings for {plan['trainings_without_sharing']:,}")
    print(f"Run: {seconds:.0f} s, of which epochs take {in_epochs / workers / seconds:.0%}")
    print("Worker seconds: " + ", ".join(f"{kind} {own:.0f}" for kind, own in by_kind.items()))
    print(
        f"Predicted: {3_600 * plan['hours']:.0f} s and {plan['disk_gb']:.3g} GB, for {seconds:.0f} s and "
        f"{disk / 1e9:.3g} GB"
    )
    if gpu:
        print(f"Graphs compiled: {compiled} while measuring, {again} more in the run")
        print(f"Peak GPU memory: {max(stage.peak_gpu_bytes or 0 for stage in stages) / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
