"""DCASE Task 1's network, features, schedule and losses, against independent answers."""

import copy
import math

import numpy as np
import pytest
import soundfile
import soxr
import torch
import torchaudio
from support.trainings import CLASSES, final_epochs, make_training
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from asc.augment.base import Batch, PretrainingClips
from asc.augment.frequency_mask import FrequencyMaskSettings
from asc.augment.shift import ShiftSettings
from asc.features.logmel import LogMel
from asc.models.building import Blueprint
from asc.models.network import batch_norms
from asc.models.registry import NETWORKS
from asc.models.size import count_macs, network_cost
from sweeps.config.grid import load_study

BASELINE = load_study("dcase-task1").combinations[0].config
FEATURES = BASELINE.features


def test_cp_mobile_has_the_published_size():
    cost = network_cost(Blueprint({"name": "cp-mobile"}), FEATURES, 10, "fp16")
    assert cost == {"parameters": 61_148, "bytes": 122_296, "macs": 29_419_156}


@pytest.mark.parametrize("name", NETWORKS.bundled)
def test_macs_are_those_of_torchs_own_counter_with_the_batch_norms(name):
    features = FEATURES.model_copy(update={"bands": 64, "hop": 160})
    network = Blueprint({"name": name, "width": 0.25}).build(features, 10).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 1, 64, features.frames))
    norms = sum(2 * norm.num_features for norm in batch_norms(network))
    assert count_macs(network, 64, features.frames) == counter.get_total_flops() // 2 + norms


def test_the_features_are_torchaudios(public_data):
    samples, rate = soundfile.read(next(public_data.glob("tau-clips/*.wav")), dtype="float32")
    audio = soxr.resample(samples[:rate].mean(1), rate, 32_000)
    mel = torchaudio.transforms.MelSpectrogram(32_000, n_fft=4_096, win_length=3_072, hop_length=500, n_mels=256)
    expected = (mel(torch.from_numpy(audio)) + 1e-5).log()
    assert expected.shape == (256, 65)
    np.testing.assert_allclose(LogMel(FEATURES)(audio), expected, atol=1e-4)


def test_the_baselines_schedule_is_a_linear_warm_up_and_then_a_cosine():
    steps = 27
    optimiser = torch.optim.SGD([torch.zeros(1)], 0.005)
    parts = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: step / 2_000),
        torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 150 * steps - 2_000),
    ]
    schedule, expected = torch.optim.lr_scheduler.SequentialLR(optimiser, parts, [2_000]), []
    for _ in range(150 * steps):
        expected.append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
    rates = [rate for epoch in range(150) for rate in BASELINE.pretrain.rates(epoch, steps)]
    np.testing.assert_allclose(rates, expected, atol=1e-12)


OPTIMISERS = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
    "sgd": lambda *arguments, **options: torch.optim.SGD(*arguments, momentum=0.7, **options),
}


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("method", ["pretrain", "finetune"])
def test_modern_training_is_that_of_plain_torch(method, name):
    settings = {"optimizer": name, "weight_decay": 0.3, "momentum": 0.7, "label_smoothing": 0.2, "warmup_steps": 4}
    training = make_training(f"{method} cp-mobile", 0, dtype=torch.float64, **settings)
    model = copy.deepcopy(training.model)
    optimiser = OPTIMISERS[name](model.parameters(), 1e-3, weight_decay=0.3)
    for step, step_name in enumerate(training.begin_epoch()):
        x, y = training.source.batch(training.order[step])
        optimiser.param_groups[0]["lr"] = 1e-3 * min(1, step / 4)
        optimiser.zero_grad()
        functional.cross_entropy(model(x), y, label_smoothing=0.2).backward()
        optimiser.step()
        training.iterate(step_name)
    torch.testing.assert_close(training.model.state_dict(), model.state_dict(), atol=1e-6, rtol=0)


def test_the_distillation_loss_is_the_usual_one():
    training = make_training("distilled cp-mobile", 0, dtype=torch.float64, label_smoothing=0)
    training.chain.augmentations, training.chain.buffers = [], []
    training.begin_epoch()
    x, y = training.source.batch(training.order[0])
    teacher = torch.randn(30, CLASSES, generator=torch.Generator().manual_seed(5), dtype=torch.float64)
    student, taught = training.model(x), (teacher[training.order[0]] / 2).softmax(1)
    divergence = (taught * (taught.log() - (student / 2).log_softmax(1))).sum(1).mean()
    expected = 0.02 * functional.cross_entropy(student, y) + 0.98 * 4 * divergence
    assert training.loss()["loss"].item() == pytest.approx(expected.item(), rel=1e-6)


def test_each_devices_copy_learns_from_its_own_clips_alone():
    def weights(spoilt):
        training = make_training("per-device cp-mobile", 0)
        general = copy.deepcopy(training.model.state_dict())
        training.source.clips.features[spoilt] += 1
        return general, final_epochs([training])[0].weights

    (general, first), (_, second) = weights(slice(0, 0)), weights(slice(21, 30))
    name = "classifier.layers.0.weight"
    assert torch.equal(first[name], general[name]) and not torch.equal(first[f"{name}@a"], general[name])
    assert torch.equal(first[f"{name}@a"], second[f"{name}@a"])
    assert not torch.equal(first[f"{name}@b"], second[f"{name}@b"])


def test_the_baselines_shift_and_mask_have_their_sizes():
    clips, order = PretrainingClips(None, FEATURES, 10, [], [], None), np.zeros((1, 2_000), np.int64)
    ramp = torch.arange(65.0).expand(2_000, 1, 256, 65)

    def applied(settings):
        augmentation = settings.build(clips)
        drawn = [torch.from_numpy(array[0]) for array in augmentation.draw(np.random.default_rng(0), order)]
        return augmentation.apply(Batch(ramp), *augmentation.arguments(drawn)).x

    assert set(applied(ShiftSettings()).argmin(3).flatten().tolist()) == {shift % 65 for shift in range(-6, 7)}
    silenced = applied(FrequencyMaskSettings())[:, 0, :, 1] == np.float32(math.log(1e-5))
    assert set(silenced.sum(1).tolist()) == set(range(49))
