"""Every related method in one study, on a real local Ray."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml
from safetensors.numpy import load_file
from scipy import stats
from support.workspaces import TINY_STUDY, pack_of, run_packs_here, trainings

import sweeps
from asc.data.formats.dcase import read_dcase
from asc.features.logmel import LogMel
from asc.settings import FeatureSettings
from sweeps.config.studyfile import BUNDLED
from sweeps.records.study import StudyRecord
from trainables.stages.dispatch import work_on
from trainables.store.folders import Store
from trainables.store.indices import EvaluationIndex, TrainingIndex
from trainables.work import Member

pytestmark = pytest.mark.usefixtures("local_ray", "without_figures")
RULES = ["last", "source", "entropy", "IM", "SND", "oracle"]
RESPONSES = [[0.5], [0, 0.25], [0.5, -0.5]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "mics").mkdir()
    for at, response in enumerate(RESPONSES):
        soundfile.write(folder / "mics" / f"{at}.wav", np.array(response), 16_000, "FLOAT")
    (folder / "mics" / "shure.mat").touch()
    cells = [
        *yaml.safe_load((BUNDLED / "baselines.yaml").read_text())["cells"],
        {"name": "Responses", "augment": {"impulse_responses": "mics", "impulse_copies": 2}},
        {"name": "SC to the mean", "normalization": "SC-mean", "data.keep_parallel": True},
        {"name": "CP-ResNet", "model": {"name": "cp-resnet", "width": 1 / 32}, "adaptation": "CADA"},
        {"name": "Unwatched", "adaptation": "MMD", "adapt.lr": 6e-4},
        *({"name": f"by {rule}", "adaptation": "MMD", "adapt.lr": 5e-3, "selection": rule} for rule in RULES),
    ]
    settings = {key: value for key, value in yaml.safe_load(TINY_STUDY).items() if key != "grid"}
    (folder / "all.yaml").write_text(yaml.safe_dump(settings | {"seeds": 1, "cells": cells, "data": {"holdout": 0.3}}))
    return folder / "all.yaml"


@pytest.fixture(scope="module")
def first(local_ray, without_figures, study, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        sweeps.run(study, data=corpus, out=out)
    return out


def stages_of(out, label):
    record = StudyRecord.load(out / "tiny")
    _, keys = next(record.chain_keys(record.design.find(label)))
    return [out / "store" / "stages" / key for key in keys]


def predictions(out, label, stage=-1):
    return load_file(stages_of(out, label)[stage] / "predictions.safetensors")


def dataset_of(out, label, stage):
    key = pd.read_json(stages_of(out, label)[stage] / "stage.json", typ="series")["dataset"]
    return TrainingIndex.load(out / "store" / "datasets" / key), EvaluationIndex.load(out / "store" / "datasets" / key)


def test_every_method_changes_the_predictions_and_its_caveat_is_in_every_table(first):
    cells = StudyRecord.load(first / "tiny").design.cells
    distinct = {
        predictions(first, cell.label)["probabilities"].tobytes() for cell in cells if not cell.label.startswith("by ")
    }
    assert len(distinct) == len(cells) - len(RULES) == 20
    for name in ("table.md", "table.csv", "table.tex", "tests.csv", "results.csv", "report.html"):
        assert all(mark in (first / "tiny" / name).read_text() for mark in ("test audio", "oracle", "parallel clips"))
    report = (first / "tiny" / "report.html").read_text()
    # Each table says it, and so do the findings.
    assert report.count("<table") + 1 == report.count("[test audio]: it learns from the audio that it is tested on.")


def test_one_training_serves_every_rule_and_each_takes_the_epoch_that_it_should(first):
    assert len({stages_of(first, f"by {rule}")[1] for rule in RULES}) == 1
    stored, (training, test) = predictions(first, "by IM", 1), dataset_of(first, "by IM", 2)
    entropies = stats.entropy(stored["held_out"], axis=2).mean(axis=1)
    merits = {
        "last": np.arange(3),
        "source": (stored["validation"].argmax(2) == training.validation_labels).mean(axis=1),
        "entropy": -entropies,
        "IM": stats.entropy(stored["held_out"].mean(axis=1), axis=1) - entropies,
        "oracle": (stored["held_out"].argmax(2) == test.held_out_labels).mean(axis=1),
    }
    for rule, merit in merits.items():
        assert (predictions(first, f"by {rule}")["probabilities"] == stored["test"][2 - merit[::-1].argmax()]).all()
    assert len(pd.read_csv(first / "tiny" / "tests.csv").query("family == 'against the oracle'")) == 5
    assert "What each selection rule costs" in (first / "tiny" / "report.html").read_text()


@pytest.mark.parametrize("damaged", [False, True])
def test_each_epochs_predictions_wait_on_disk_and_survive_a_stop(first, tmp_path, damaged):
    finished = stages_of(first, "by IM")[1]
    shutil.copytree(first / "store", tmp_path / "store", ignore=shutil.ignore_patterns(finished.name))
    store, record = Store(tmp_path / "store"), Store(first / "store").record(finished.name)
    member = Member(key=record.key, seed=record.seed, parent=record.parent)
    pack = pack_of(store, record.dataset, {"kind": "adapt", **record.settings}, [member])
    work, sizes = work_on(pack), []
    for epochs in (1, 2):
        next(headway for headway in work if headway.epochs[record.key] == epochs)
        work.close()
        sizes.append(store.checkpoint(record.key).stat().st_size)
        work = work_on(pack)
    one_epoch = store.epoch_predictions(record.key) / "0"
    assert sizes[1] - sizes[0] < one_epoch.stat().st_size
    if damaged:
        one_epoch.write_bytes(one_epoch.read_bytes()[:-4] + b"1234")
    assert next(work).epochs[record.key] == (1 if damaged else 3)
    list(work)
    for name in ("predictions.safetensors", "weights.safetensors"):
        assert (store.stage(record.key) / name).read_bytes() == (finished / name).read_bytes()
    assert not list(store.root.glob("checkpoints/*"))


def test_the_cache_holds_each_source_clip_through_distinct_responses(first, corpus):
    training, _ = dataset_of(first, "Responses", 0)
    features = np.load(first / "store" / "features" / training.features / "logmel.npy")
    log_mel = LogMel(FeatureSettings(**yaml.safe_load(TINY_STUDY)["features"]))
    audio = [soundfile.read(path, dtype="float32")[0] for path in corpus.glob("audio/*-a.wav")]
    original = next(own for own in audio if np.array_equal(log_mel(own), features[training.rows["a"][1]]))
    expected = [log_mel(np.convolve(original, response)[:24_000].astype("f")) for response in RESPONSES]
    matches = [[np.allclose(features[row], own, atol=1e-2) for own in expected] for row in training.copy_rows[2:4]]
    assert sorted(np.sum(matches, axis=0)) == [0, 1, 1] and len(training.copy_rows) == 2 * len(training.rows["a"])


@pytest.mark.parametrize("cell", ["AdaBN", "Spectrum correction", "RFN", "CP-ResNet"])
def test_an_exported_baseline_predicts_as_it_was_evaluated(first, corpus, tmp_path, cell):
    sweeps.export(first / "tiny", tmp_path / "model", cell=cell)
    paths = sorted(corpus / clip.path for clip in read_dcase(corpus).test if clip.device == "c")
    predicted = sweeps.predict(tmp_path / "model", paths, device="c")["probability"]
    np.testing.assert_allclose(predicted, predictions(first, cell)["probabilities"][-12:].max(axis=1), atol=1e-4)
    assert len(sweeps.predict(tmp_path / "model", paths, calibrate=corpus / "audio")) == 12


@pytest.mark.parametrize("cell", ["TENT", "by IM"])
def test_a_cell_without_weights_of_its_own_is_not_exported(first, tmp_path, cell):
    with pytest.raises(sweeps.InputError, match="no weights of its own"):
        sweeps.export(first / "tiny", tmp_path / "model", cell=cell)


@pytest.mark.usefixtures("in_process")
def test_scrambling_target_training_labels_changes_no_weight_and_only_the_oracles_choice(
    first, study, corpus, tmp_path
):
    scrambled, scramble = shutil.copytree(corpus, tmp_path / "corpus"), random.Random(0)
    path = scrambled / "evaluation_setup" / "fold1_train.txt"
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    path.write_text(
        "".join(
            f"{name}\t{label if name.endswith('-a.wav') else scramble.choice(['scene00', 'scene01'])}\n"
            for name, label in rows
        )
    )
    sweeps.run(study, data=scrambled, out=tmp_path / "out")

    def contents(out):
        return {path.relative_to(out): path.read_bytes() for path in out.glob("store/stages/*/*.safetensors")}

    ours, theirs = contents(first), contents(tmp_path / "out")
    assert {first / name.parent for name in ours if ours[name] != theirs.get(name)} == {
        stages_of(first, "by oracle")[-1]
    }
    assert trainings(first).keys() == trainings(tmp_path / "out").keys()


def test_a_rule_without_its_clips_is_refused_by_plan(study, corpus, tmp_path):
    with pytest.raises(sweeps.InputError, match="selection entropy needs target validation clips, and there are 0"):
        sweeps.plan(study, data=corpus, out=tmp_path, overrides={"data.holdout": 0.07})


def test_the_run_names_a_file_among_the_impulse_responses_that_it_does_not_read(first):
    warnings = StudyRecord.load(first / "tiny").data_warnings
    assert sum(one.startswith("augment.impulse_responses:") and "shure.mat" in one for one in warnings) == 1
