"""The usual set-up: plain PyTorch, one seed per Ray Tune trial, on a GPU fraction or a core."""

import time
from typing import Any

import torch
from ray import tune
from torch import nn
from torch.nn import functional

BATCH, WARM_UP_STEPS = 16, 5


def kaggle_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 48, 11, (2, 3), 5), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(48)),
        *(nn.Conv2d(48, 128, 5, (2, 3), 2), nn.ReLU(), nn.MaxPool2d(3, 2), nn.BatchNorm2d(128)),
        *(nn.Conv2d(128, 192, 3, 1, 1), nn.ReLU(), nn.Conv2d(192, 192, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(192, 128, 3), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(128), nn.Flatten()),
        *(nn.Linear(1536, 256), nn.ReLU(), nn.Dropout(0.25), nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.25)),
        nn.Linear(256, 10),
    )


def train(config: dict[str, Any]) -> dict[str, float]:
    """All trials count their steps over the same stretch of time, with the features already on the device."""
    device = "cuda" if config["gpu"] else "cpu"
    torch.set_num_threads(1)
    model = kaggle_cnn().to(device)
    optimiser = torch.optim.Adam(model.parameters(), 5e-5)
    x, y = torch.randn(512, 1, 64, 431, device=device), torch.randint(10, (512,), device=device)
    steps, warmed = 0, 0
    while (now := time.time()) < config["end"]:
        index = torch.randint(len(x), (BATCH,), device=device)
        loss = functional.cross_entropy(model(x[index]), y[index])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()
        warmed, steps = warmed + (now < config["start"]), steps + (now >= config["start"])
    if warmed < WARM_UP_STEPS:
        raise RuntimeError("A trial started too late to be measured.")
    return {"steps": steps}


def steps_per_second(trials: int, gpu: bool, seconds: float, storage: str) -> float:
    start = time.time() + 30
    results = tune.Tuner(
        tune.with_resources(train, {"cpu": 1, "gpu": 1 / trials if gpu else 0}),
        param_space={"gpu": gpu, "start": start, "end": start + seconds},
        tune_config=tune.TuneConfig(num_samples=trials),
        run_config=tune.RunConfig(verbose=0, storage_path=storage),
    ).fit()
    if results.errors:
        raise results.errors[0]
    return float(results.get_dataframe()["steps"].sum() / seconds)
