"""Tunes CP-ResNet's damping λ and receptive field ρ with your own Tuner: python tune_damping.py [CORPUS]"""

import sys
from pathlib import Path

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

import sweeps
import trainables

study = {
    "synthetic": {"classes": 5},  # It serves if no corpus is named.
    "features": {"sample_rate": 16_000, "seconds": 1.5, "fft": 512, "hop": 320, "bands": 32},
    "model": {"name": "cp-resnet", "width": 1 / 16},
    "pretrain": {"lr": 5e-3, "epochs": 8},
}
data = sweeps.prepare(study, data=sys.argv[1] if sys.argv[1:] else None)

with sweeps.local_ray():
    results = tune.Tuner(
        tune.with_parameters(trainables.Pretrain, data=data),
        param_space={"model.damping": tune.loguniform(0.01, 1), "model.rho": tune.randint(0, 8), "seed": 0},
        tune_config=tune.TuneConfig(
            metric="validation_loss",
            mode="min",
            search_alg=OptunaSearch(seed=0),
            scheduler=ASHAScheduler(grace_period=2, reduction_factor=2),
            num_samples=6,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(Path("ray_results").resolve()), verbose=0),
    ).fit()

best = results.get_best_result()
print(f"λ = {best.config['model.damping']:.2g}, ρ = {best.config['model.rho']}: {best.metrics['validation_loss']:.3f}")
