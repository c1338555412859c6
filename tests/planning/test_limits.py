"""What is too large is refused before any work, with its figures."""

import re
import shutil

import pytest
import torch

import sweeps
from asc.normalization.treatment import Treatment
from asc.schedules import PretrainSettings
from asc.settings import FeatureSettings
from sweeps.config.grid import load_study
from sweeps.preflight import capacity
from trainables.specs import PretrainSpec


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        ("table1", {"features.hop": 1, "features.seconds": 600}, r"64 bands × 26,460,001 frames \(6.8 GB\)"),
        ("table1", {"features.fft": 65_536, "features.hop": 64}, "32,769 FFT bins × 6,891 frames"),
        ("semi-supervised", {"pretrain_features.hop": 1}, "pretrain_features: a clip would have"),
        ("table1", {"model.width": 16, "model.hidden": 16_384}, "kaggle would train 908,901,386"),
        ("semi-supervised", {"model.width": 16}, "cp-resnet would train 8.* the limit is 500,000,000"),
        ("table1", {"model.width": 4, "adapt.critic_hidden": 16_384}, "would train 1,0"),
        *(("table1", {f"{stage}.epochs": 10**12}, "less than or equal to 1000000") for stage in ("pretrain", "adapt")),
        ("damping", {"finetune.epochs": 10**12}, "less than or equal to 1000000"),
    ],
)
def test_plan_refuses_sizes_past_the_limits(study, settings, message, tmp_path):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.plan(study, out=tmp_path, overrides=settings)


def test_a_run_that_the_disk_cannot_hold_is_refused_with_both_figures(tiny, corpus, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=2_000_000_000))
    settings = ["grid={normalization: [none]}", "model={width: 1, hidden: 256}"]
    study = load_study(tiny, 1_000, settings).combinations[0].config
    network = study.network.plugin.build(study.features, 3, study.normalization.plugin)
    weights = sum(4 * parameter.numel() for parameter in network.parameters())
    with pytest.raises(sweeps.InputError, match=rf"at least {1_000 * weights / 1e9:.1f} GB, but .* has 2.0 GB free"):
        sweeps.run(tiny, data=corpus, out=tmp_path, seeds=1_000, overrides=settings)
    with pytest.raises(sweeps.InputError, match=r"generated clips need at least 36.\d GB"):
        sweeps.run("demo", out=tmp_path, overrides=["synthetic={classes: 50, source_clips: 10000}"])
    assert not list(tmp_path.glob("store/*/*/*"))


def test_a_run_that_the_memory_cannot_hold_is_refused_with_both_figures(tiny, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "machine_memory", lambda: 1_000_000_000)
    settings = ["model={name: se-trans, width: 1}", "features.hop=16", "resources.gpus=0"]
    with pytest.raises(sweeps.InputError, match=r"needs at least 1.\d GB of memory for 1 at once.* has 1.0 GB"):
        sweeps.run(tiny, data=corpus, out=tmp_path, seeds=1, overrides=settings)
    assert not list(tmp_path.glob("store/features/*"))


@pytest.mark.parametrize("name", ["kaggle", "cp-resnet", "se-trans"])
def test_the_memory_of_a_step_is_at_most_what_a_real_one_takes_and_under_the_bound(name):
    features, model = FeatureSettings(seconds=5), {"name": name}
    spec = PretrainSpec(
        features=features, model=model, treatment=Treatment(), precision="fp32", pretrain=PretrainSettings()
    )
    network, clips = spec.blueprint.build(features, 10), torch.zeros(4, 1, features.bands, features.frames)
    with torch.profiler.profile(profile_memory=True) as profile:
        logits = network(clips, torch.ones(4, *network.mask_shape, dtype=torch.bool))
    held = sum(event.self_cpu_memory_usage for event in profile.events())
    counted = capacity._activation_bytes(spec, 10, 4)
    assert logits.requires_grad and 0.7 * held < counted <= 1.05 * held
    assert counted < capacity.MOST_BYTES_PER_VALUE * clips.numel()


def test_a_yaml_merge_works_and_anchors_in_a_key_are_refused(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text(
        "cells:\n- &base {name: first, adaptation: DANN, adapt.weight: 2}\n"
        "- {<<: *base, name: second, adapt.weight: 3}\n"
        "- {name: third, <<: [{adaptation: MMD}, *base]}\n"
    )
    cells = [(one.name, *one.axes.values()) for one in load_study(path).combinations]
    assert cells == [("first", "DANN", "2"), ("second", "DANN", "3"), ("third", "MMD", "2")]
    levels = ", ".join(f"&a{at + 1} [{', '.join([f'*a{at}'] * 9)}]" for at in range(12))
    for text, message in (
        (f"? [&a0 x, {levels}]\n: 1\n", "holds over 100,000 values"),
        (f"name: [&long {'x' * 500_000}, {', '.join(['*long'] * 50_000)}]\n", "holds over 100,000 values"),
        ("? [a]\n: 1\n", "line 1: a setting's name must be text"),
        ("<<: 3\n", "<< takes a mapping"),
    ):
        path.write_text(text)
        with pytest.raises(sweeps.InputError, match=re.escape(message)):
            load_study(path)
