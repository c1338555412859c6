"""`Pretrain`, `Adapt` and `Finetune`, stepped by hand. `tests/interop` gives them to Tune's schedulers."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from scipy.stats import entropy
from support.trainings import same_bits
from support.workspaces import run_packs_here

import sweeps
from sweeps.records.study import StudyRecord
from trainables import Adapt, Finetune, Pretrain
from trainables.store.folders import read_history

pytestmark = pytest.mark.usefixtures("without_figures")
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
HELD_OUT = {"data.holdout": 0.25}
SEMI = {
    "grid": {"model.name": ["cp-resnet"]},
    "synthetic": {"classes": 3, "scene_clips": 45},
    **{"pretrain.epochs": 1, "finetune.epochs": 2, "pseudo_label.rounds": 2, "control": False, "precision": "fp32"},
}


def finished(tmp_path_factory, study, **options):
    """Runs a study, and returns its folder and what `prepare` gives, as a worker would get that."""
    out = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        sweeps.run(study, out=out, **options)
    data = pickle.loads(pickle.dumps(sweeps.prepare(study, out=out, **options)))
    return out / data.header.name, data


@pytest.fixture(scope="module")
def adapted(local_ray, without_figures, tmp_path_factory, tiny, corpus):
    return finished(tmp_path_factory, tiny, data=corpus, overrides=HELD_OUT)


@pytest.fixture(scope="module")
def finetuned(local_ray, without_figures, tmp_path_factory):
    return finished(tmp_path_factory, "demo-semi-supervised", seeds=1, overrides=SEMI)


def stage_of(folder, cell, seed, place=-2):
    record = StudyRecord.load(folder)
    return folder.parent / "store" / "stages" / dict(record.chain_keys(record.design.find(cell)))[seed][place]


def trial(kind, config, **parameters):
    """Sets a trainable up as `tune.with_parameters` does."""
    trainable = kind.__new__(kind)
    trainable._trial_info = None
    trainable.setup(config, **parameters)
    return trainable


def to_the_end(trainable, folder):
    results = [trainable.step()]
    while not results[-1]["done"]:
        results.append(trainable.step())
    return results, saved(trainable, folder)


def saved(trainable, folder):
    folder.mkdir()
    trainable.save_checkpoint(str(folder))
    return folder


def same_weights(first, second):
    return same_bits(load_file(first / "weights.safetensors"), load_file(second / "weights.safetensors"))


def test_pretraining_and_adaptation_reach_the_bits_of_the_study_and_store_nothing(adapted, tmp_path):
    folder, data = adapted
    before = sorted(folder.parent.rglob("*"))
    results, pretrained = to_the_end(trial(Pretrain, {"normalization": "MVN", "seed": 1}, data=data), tmp_path / "a")
    stage = stage_of(folder, "MVN, dependent", 1)
    assert same_weights(pretrained, stage)
    for result, epoch in zip(results, read_history(stage), strict=True):
        assert all(result[name] == value for name, value in epoch.items() if name != "time")
    starts = [
        (pretrained, {"adaptation": "cada"}),
        ("MVN, dependent", {"adaptation": "CADA", "seed": 1}),
        ("MVN-CADA, dependent", {"seed": np.int64(1)}),
        (None, {"adaptation": "CADA", "normalization": "MVN", "seed": 1}),
    ]
    for number, (start, config) in enumerate(starts):
        _, checkpoint = to_the_end(trial(Adapt, config, data=data, start=start), tmp_path / str(number))
        assert same_weights(checkpoint, stage_of(folder, "MVN-CADA, dependent", 1))
    assert sorted(folder.parent.rglob("*")) == before


def test_the_label_free_scores_are_those_of_the_targets_validation_clips(adapted, corpus, tiny, tmp_path):
    folder, data = adapted
    results, _ = to_the_end(trial(Adapt, {}, data=data, start="MVN-CADA, dependent"), tmp_path / "trial")
    sweeps.check_data(
        corpus, overrides={**HELD_OUT, "features": {"seconds": 1.5, "hop": 128}}, write=tmp_path / "split.csv"
    )
    rows = [line for line in (tmp_path / "split.csv").read_text().splitlines() if ",train," not in line]
    held_out = [line for line in rows if ",test," not in line and ",a," not in line]
    (tmp_path / "held-out.csv").write_text("\n".join(held_out))
    model = sweeps.open_study(folder).model("MVN-CADA, dependent", seed=0)
    found = model.predict(tmp_path / "held-out.csv", probabilities=True).filter(like="probability_").to_numpy()
    assert len(found) == 6
    assert results[-1]["entropy"] == pytest.approx(entropy(found, axis=1).mean(), abs=1e-4)
    assert results[-1]["IM"] == pytest.approx(entropy(found.mean(0)) - entropy(found, axis=1).mean(), abs=1e-4)


def test_finetuning_covers_the_rounds_and_resumes_within_them(finetuned, tmp_path):
    folder, data = finetuned
    last = stage_of(folder, "CP-ResNet, pseudo_labelled", 0)
    results, whole = to_the_end(trial(Finetune, {}, data=data), tmp_path / "whole")
    assert [(result["round"], result["epoch"]) for result in results] == [(r, e) for r in range(3) for e in (1, 2)]
    labelling = json.loads((stage_of(folder, "CP-ResNet, pseudo_labelled", 0, -3) / "stage.json").read_text())
    assert results[-1]["pseudo_labels"] == labelling["results"]["accepted"] > 0
    assert same_weights(whole, last)

    broken = trial(Finetune, {}, data=data)
    for steps in range(1, 6):
        broken.step()
        checkpoint, broken = saved(broken, tmp_path / str(steps)), trial(Finetune, {}, data=data)
        broken.load_checkpoint(str(checkpoint))
    assert same_weights(to_the_end(broken, tmp_path / "resumed")[1], last)

    _, pretrained = to_the_end(trial(Pretrain, {}, data=data), tmp_path / "pretrained")
    _, first = to_the_end(trial(Finetune, {"semi_supervised": "none"}, data=data, start=pretrained), tmp_path / "first")
    for name, start in (("checkpoint", first), ("cell", "CP-ResNet, finetuned")):
        config = {"semi_supervised": "pseudo-label"}
        results, checkpoint = to_the_end(trial(Finetune, config, data=data, start=start), tmp_path / name)
        assert len(results) == 4 and same_weights(checkpoint, last)


def test_a_restored_trial_keeps_its_own_settings(adapted, tmp_path):
    _, data = adapted
    first = trial(Pretrain, {"pretrain.keep": "last"}, data=data)
    first.step()
    checkpoint = saved(first, tmp_path / "first")
    assert first.reset_config({"pretrain": {"keep": "last", "lr": np.float32(1e-12)}})
    first.load_checkpoint(str(checkpoint))
    assert first.step()["epoch"] == 2
    before, after = (
        load_file(path / "weights.safetensors") for path in (checkpoint, saved(first, tmp_path / "second"))
    )
    torch.testing.assert_close(before["classifier.output.weight"], after["classifier.output.weight"], atol=1e-9, rtol=0)


def test_a_trial_that_diverges_ends_with_every_metric(adapted):
    trainable = trial(Pretrain, {"pretrain.lr": 1e30}, data=adapted[1])
    result = trainable.step()
    assert result["done"] and result["diverged"]
    assert all(math.isnan(result[name]) for name in ("train_loss", "validation_loss", "IM"))


def test_a_users_method_runs_from_the_copy_that_prepare_made(tmp_path):
    data = sweeps.prepare(EXAMPLES / "teacher.yaml", out=tmp_path, overrides={"pretrain.epochs": 1, "adapt.epochs": 1})
    _, pretrained = to_the_end(trial(Pretrain, {}, data=data), tmp_path / "pretrained")
    method = data.cell_settings[-1]["adaptation"]
    assert math.isfinite(trial(Adapt, {"adaptation": method}, data=data, start=pretrained).step()["train_loss"])


@pytest.mark.parametrize(
    ("kind", "config", "start", "message"),
    [
        (Pretrain, {"adapt.lr": 0.1}, None, r"no effect on Pretrain:\s+adapt.lr"),
        (Pretrain, {"pretrain.lrr": 0.1}, None, "Did you mean pretrain.lr"),
        (Pretrain, {"seeds": 3}, None, "holds for the whole study"),
        (Pretrain, {"seed": -1}, None, "seeds"),
        (Pretrain, {"features.bands": 50}, None, "`prepare` did not make"),
        (Pretrain, {"pretrain.batch": 500}, None, "pretrain.batch is 500"),
        (Pretrain, {"model.name": "other:Net"}, None, "does not name other:Net"),
        (Pretrain, {}, "No treatment", "takes no start"),
        (Adapt, {}, None, "nothing to train"),
        (Adapt, {"adaptation": "TENT"}, None, "TENT"),
        (Adapt, {"adaptation": "ADA", "seed": 7}, None, "Run the study first"),
        (Adapt, {"adaptation": "ADA", "pretrain.lr": 0.1}, "No treatment", "another pretraining"),
        (Adapt, {"adaptation": "ADA"}, "MVM", "one of the study's cells"),
        (Finetune, {}, None, "semi-supervised recipe"),
    ],
)
def test_a_trial_that_cannot_run_says_why(adapted, kind, config, start, message):
    with pytest.raises(sweeps.InputError, match=message):
        trial(kind, config, data=adapted[1], start=start)


def test_a_setting_of_a_method_that_was_not_drawn_gets_a_warning(adapted):
    with pytest.warns(UserWarning, match="adapt.weight without effect"):
        trial(Adapt, {"adaptation": "ADA", "adapt.weight": 3}, data=adapted[1])


def test_a_checkpoint_of_other_data_is_refused(adapted, tiny, own_corpus, tmp_path):
    _, pretrained = to_the_end(trial(Pretrain, {}, data=adapted[1]), tmp_path / "pretrained")
    clip = min(own_corpus.glob("audio/*-a.*"))
    samples, rate = soundfile.read(clip)
    soundfile.write(clip, samples / 2, rate)
    data = sweeps.prepare(tiny, data=own_corpus, out=tmp_path / "runs", overrides=HELD_OUT)
    with pytest.raises(sweeps.InputError, match="other data"):
        trial(Adapt, {"adaptation": "ADA"}, data=data, start=pretrained)
