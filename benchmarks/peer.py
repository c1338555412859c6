"""The usual set-up: PyTorch, one seed per Ray Tune trial, on a GPU fraction or a core. Plain, or compiled with bf16.

Features are already on the device, and there is no validation, checkpoint or tracking.
"""

import copy
import gc
import itertools
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from ray import tune
from torch import Tensor, nn
from torch.nn import functional
from torchaudio import transforms

from asc.augment.base import Batch
from asc.augment.mixstyle import FreqMixStyle
from asc.engine.hardware import fastest_precision
from asc.models.building import Blueprint
from asc.settings import FeatureSettings

CLIPS, CYCLE, WARM_UP_CYCLES = 512, 5, 2
Wrap = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]


class Work(NamedTuple):
    model: str
    method: str
    batch: int
    frames: int


class Rate(NamedTuple):
    steps_per_second: float
    start_up: float
    """The seconds until the last trial could train at speed."""
    trials: int


def kaggle_cnn() -> tuple[nn.Module, nn.Module]:
    g = nn.Sequential(
        *(nn.Conv2d(1, 48, 11, (2, 3), 5), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(48)),
        *(nn.Conv2d(48, 128, 5, (2, 3), 2), nn.ReLU(), nn.MaxPool2d(3, 2), nn.BatchNorm2d(128)),
        *(nn.Conv2d(128, 192, 3, 1, 1), nn.ReLU(), nn.Conv2d(192, 192, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(192, 128, 3), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(128), nn.Flatten()),
    )
    hidden = (nn.Linear(1536, 256), nn.ReLU(), nn.Dropout(0.25), nn.Linear(256, 256), nn.ReLU(), nn.Dropout(0.25))
    return g, nn.Sequential(*hidden, nn.Linear(256, 10))


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def supervised(work: Work, x: Tensor, y: Tensor, wrap: Wrap) -> Callable[[], None]:
    features = FeatureSettings(hop=882, drop_last_frame=True)
    own = (
        nn.Sequential(*kaggle_cnn()) if work.model == "kaggle" else Blueprint({"name": work.model}).build(features, 10)
    )
    model = own.to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), 5e-5)
    loss = wrap(lambda clips, labels: functional.cross_entropy(model(clips), labels))

    def step() -> None:
        index = torch.randint(CLIPS, (work.batch,), device=x.device)
        descend(optimiser, loss(x[index], y[index]))

    return step


def task_1_baseline(work: Work, x: Tensor, y: Tensor, wrap: Wrap) -> Callable[[], None]:
    """Trains as DCASE's Task 1 baseline does, which resamples and transforms each batch of waveforms."""
    waveforms = 0.05 * torch.randn(CLIPS, 1, 44_100, device=x.device)
    front_end = nn.Sequential(
        transforms.Resample(44_100, 32_000),
        transforms.MelSpectrogram(32_000, n_fft=4_096, win_length=3_072, hop_length=500, n_mels=256),
        transforms.FrequencyMasking(48, iid_masks=True),
    ).to(x.device)
    model = Blueprint({"name": work.model}).build(FeatureSettings(), 10).to(x.device)
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3, weight_decay=1e-4)
    loss = wrap(lambda clips, labels: functional.cross_entropy(model(clips), labels))

    def step() -> None:
        index = torch.randint(CLIPS, (work.batch,), device=x.device)
        clips = (front_end(waveforms[index].roll(random.randint(-4_410, 4_410), -1)) + 1e-5).log()
        if random.random() < 0.4:
            share = torch.distributions.Beta(0.3, 0.3).sample((work.batch,)).to(x.device)
            partner = torch.randperm(work.batch, device=x.device)
            clips = FreqMixStyle.apply(Batch(clips), share.new_ones((), dtype=torch.bool), partner, share).x
        descend(optimiser, loss(clips, y[index]))

    return step


def adversarial(work: Work, x: Tensor, y: Tensor, wrap: Wrap) -> Callable[[], None]:
    """It takes no needless gradient, but runs the frozen extractor where scenesweep looks its outputs up."""
    g, f = (part.to(x.device) for part in kaggle_cnn())
    frozen, conditional = copy.deepcopy(g).eval(), work.method == "CADA"
    f.requires_grad_(False).eval()
    h = nn.Sequential(nn.Linear(15_360 if conditional else 1_536, 256), nn.ReLU(), nn.Linear(256, 1)).to(x.device)
    g_optimiser, h_optimiser = (torch.optim.RMSprop(network.parameters(), 5e-5) for network in (g, h))

    def score(z: Tensor) -> Tensor:
        scores: Tensor = h((f(z).softmax(1).detach()[:, :, None] * z[:, None]).flatten(1) if conditional else z)
        return scores.mean()

    def critic_loss(both: Tensor) -> Tensor:
        with torch.no_grad():
            z_source, z_target = frozen(both[: work.batch]), g(both)[work.batch :]
        return score(z_source) - score(z_target)

    def extractor_loss(both: Tensor, labels: Tensor) -> Tensor:
        z_source, z_target = g(both).chunk(2)
        return score(z_target) + functional.cross_entropy(f(z_source), labels)

    of_critic, of_extractor, iterations = wrap(critic_loss), wrap(extractor_loss), itertools.count(1)

    def step() -> None:
        index = torch.randint(CLIPS, (2 * work.batch,), device=x.device)
        for parameter in h.parameters():
            parameter.data.clamp_(-0.01, 0.01)
        if next(iterations) % CYCLE:
            descend(h_optimiser, of_critic(x[index]))
        else:
            descend(g_optimiser, of_extractor(x[index], y[index[: work.batch]]))

    return step


class Trial:
    """One of the trials that share a machine. They go through the works together, and are timed together."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.device = torch.device("cuda" if config["gpu"] else "cpu")
        self.number, self.counts, self.compiled = config["number"], config["counts"], config["compiled"]
        self.folder, self.seconds, self.meetings = Path(config["folder"]), config["seconds"], itertools.count()

    def meet(self, trials: int, meanwhile: Callable[[], object] = lambda: time.sleep(0.01)) -> None:
        """Waits until the first `trials` trials have come here. The others pass."""
        meeting = next(self.meetings)
        if self.number < trials:
            (self.folder / f"{self.number}.{meeting}").touch()
            while len(list(self.folder.glob(f"*.{meeting}"))) < trials:
                meanwhile()

    def wrap(self, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
        if not self.compiled:
            return loss
        cast = torch.autocast(self.device.type, torch.bfloat16, enabled=fastest_precision(self.device) == "bf16")
        return torch.compile(cast(loss), mode="reduce-overhead" if self.device.type == "cuda" else None)

    def time(self, work: Work) -> tuple[float, list[float]]:
        """Returns the seconds that warming up takes, and this trial's steps per second with each number of trials."""
        clock, gpu = time.perf_counter(), self.device.type == "cuda"
        x = torch.randn(CLIPS, 1, 64, work.frames, device=self.device)
        y = torch.randint(10, (CLIPS,), device=self.device)
        step = {"pretrain": supervised, "task 1": task_1_baseline}.get(work.method, adversarial)(work, x, y, self.wrap)
        steps = CYCLE if gpu or "ADA" in work.method else 1

        def cycle() -> None:
            for _ in range(steps):
                step()
            if gpu:
                torch.cuda.synchronize()

        for _ in range(WARM_UP_CYCLES):
            cycle()
        warming, rates = time.perf_counter() - clock, []
        for trials in self.counts:
            self.meet(max(self.counts))
            clock, cycles = time.perf_counter(), 0
            while self.number < trials and time.perf_counter() - clock < self.seconds:
                cycle()
                cycles += 1
            rates.append(cycles * steps / (time.perf_counter() - clock))
            # A trial that has been timed keeps up the load until the others have been too.
            self.meet(trials, cycle)
        return warming - WARM_UP_CYCLES * steps / rates[-1], rates


def train(config: dict[str, Any]) -> dict[str, Any]:
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    trial, started, timings = Trial(config), time.time(), []
    for work in config["works"]:
        timings.append(trial.time(Work(*work)))
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    return {"started": started, "timings": timings}


def measure(
    works: Sequence[Work], compiled: bool, counts: Sequence[int], gpu: bool, seconds: float, folder: Path
) -> list[Rate]:
    """Returns each work's rate with the best of these rising numbers of trials. Ray must be running."""
    folder.mkdir()
    given = {"works": list(map(list, works)), "compiled": compiled, "counts": counts, "gpu": gpu, "seconds": seconds}
    start = time.time()
    results = tune.Tuner(
        tune.with_resources(train, {"cpu": 1, "gpu": 1 / max(counts) if gpu else 0}),
        param_space=given | {"folder": str(folder), "number": tune.grid_search(list(range(max(counts))))},
        run_config=tune.RunConfig(
            verbose=0,
            progress_reporter=tune.CLIReporter(),
            storage_path=str(folder),
            failure_config=tune.FailureConfig(fail_fast=True),
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]
    frame, rates = results.get_dataframe(), []
    for timings in zip(*frame["timings"], strict=True):
        warming, by_trial = zip(*timings, strict=True)
        best, trials = max(zip(map(sum, zip(*by_trial, strict=True)), counts, strict=True))
        rates.append(Rate(best, float(frame["started"].max()) - start + max(warming), trials))
    return rates
