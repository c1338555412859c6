"""The supervised recipe through whole studies: shares, networks per device, teachers, costs and limits."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import balanced_accuracy_score
from support.workspaces import mlflow_runs, run_packs_here, trainings

import sweeps
from asc.data.formats.dcase import read_dcase
from sweeps.records.study import StudyRecord
from trainables.store.indices import TrainingIndex

SMALL = {"pretrain.epochs": 3, "pretrain.batch": 4, "pretrain.warmup_steps": 2, "precision": "fp32", "weights": "fp16"}
SETTINGS = SMALL | {"grid.data.fraction": [0.5, 1], "finetune.epochs": 2, "distill.seeds": 2}
TINY = {
    "recipe": "supervised",
    "seeds": 1,
    "features": {"sample_rate": 16_000, "seconds": 1.5, "fft": 512, "window_length": 512, "hop": 320, "bands": 32},
    **SMALL | {"pretrain.epochs": 1, "model.width": 0.25},
}


@pytest.fixture(scope="module")
def data(corpus, tmp_path_factory):
    """Device c is only in the test set."""
    folder = shutil.copytree(corpus, tmp_path_factory.mktemp("unseen") / "corpus")
    listing = folder / "evaluation_setup" / "fold1_train.txt"
    listing.write_text("".join(line for line in listing.read_text().splitlines(True) if "-c.wav" not in line))
    return folder


@pytest.fixture(scope="module")
def stored(local_ray, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("supervised")
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        sweeps.run("demo-supervised", data=data, out=out, seeds=[0, 7], overrides=SETTINGS)
    return sweeps.open_study(out / "demo-supervised")


def test_devices_and_their_groups_are_scored_and_reported_beside_the_costs(stored):
    cell = "Small, data.fraction=1"
    predictions = stored.predictions(cell, seed=7).reset_index()
    scores = stored.results.query("cell == @cell and seed == 7").set_index("domain")["macro_accuracy"]
    assert list(scores.index) == ["all", "seen", "unseen", "a", "b", "c"]
    for domain, devices in {"all": "abc", "seen": "ab", "unseen": "c", "b": "b"}.items():
        rows = predictions[predictions["device"].isin(list(devices))]
        guessed = rows.filter(like="scene").idxmax(axis=1)
        assert scores[domain] == pytest.approx(100 * balanced_accuracy_score(rows["label"], guessed))
    table = pd.read_csv(stored.folder / "table.csv", nrows=8, thousands=",")
    assert list(table.columns) == ["Method", "Caveats", "All", "Seen", "Unseen", "Parameters", "Bytes", "MACs"]
    parameters = sum(parameter.numel() for parameter in stored.network(cell).parameters())
    assert table.loc[1, ["Parameters", "Bytes"]].tolist() == [parameters, 2 * parameters]
    assert list(table["Caveats"].notna()) == list(table["Parameters"] > 20_000) and table["Caveats"].notna().sum() == 2
    assert all((stored.folder / "figures" / f"{name}.pdf").exists() for name in ("shares", "cost"))
    metrics = {
        run.info.run_name: run.data.metrics for run in mlflow_runs(stored.folder.parent, "cell", "demo-supervised")[1]
    }
    assert metrics[cell]["macs"] == table.loc[1, "MACs"] and "unseen_macro_accuracy_mean" in metrics[cell]
    assert sweeps.compare(stored.results)["cells"] == sweeps.compare(stored.folder)["cells"]


def test_one_cache_serves_every_share_and_a_teacher_is_trained_and_run_once(stored, data):
    out, record = stored.folder.parent, StudyRecord.load(stored.folder)
    assert len(list(out.glob("store/features/*"))) == 1
    kinds = pd.Series([json.loads(path.read_text())["kind"] for path in out.glob("store/stages/*/stage.json")])
    # For each share: three cells' two seeds, and the teacher's seed 1, which the study itself lacks.
    assert kinds.value_counts().to_dict() == {"evaluate": 16, "pretrain": 14, "specialize": 4, "teach": 4}
    assert sweeps.plan("demo-supervised", data=data, out=out, seeds=[0, 7, 8], overrides=SETTINGS)["remaining"] == 8
    assert sweeps.clean(out) == {}

    logits = next(stage for stage in record.stages.values() if stage.kind == "teach").keys[0]
    dataset = json.loads((out / "store/stages" / logits / "stage.json").read_text())["dataset"]
    index = TrainingIndex.load(out / "store/datasets" / dataset)
    clips = torch.from_numpy(np.load(next(out.glob("store/features/*/logmel.npy")))[index.rows["labelled"]])
    with torch.no_grad():
        expected = stored.network("Large, data.fraction=0.5", seed=0)(clips.unsqueeze(1))
    torch.testing.assert_close(
        load_file(out / "store/stages" / logits / "predictions.safetensors")["logits"], expected, atol=0.02, rtol=0
    )


def test_a_device_gets_its_own_network_and_an_unseen_one_the_general_one(stored, data, tmp_path):
    general, own = (stored.predictions(f"{name}, data.fraction=1", seed=0) for name in ("Small", "Per device"))
    changed = (general != own).any(axis=1).groupby("device").all()
    assert changed.to_dict() == {"a": True, "b": True, "c": False}
    sweeps.export(stored.folder, tmp_path / "model", cell="Per device, data.fraction=1", seed=0)
    assert load_file(tmp_path / "model" / "seed-0.safetensors")["classifier.layers.0.weight@b"].dtype == torch.float16
    clips = pd.DataFrame({"path": data / clip, "device": device} for _, clip, device, _ in own.index)
    found = sweeps.predict(tmp_path / "model", clips, probabilities=True).filter(like="probability_")
    np.testing.assert_allclose(found, own, atol=1e-5)


@pytest.mark.parametrize("sampler", ["grid", "random", "optuna"])
def test_a_search_trains_no_candidate_beyond_the_limits(in_process, without_figures, data, tmp_path, sampler):
    search = {"space": {"model.width": {"choice": [0.25, 0.5, 2, 3]}}, "sampler": sampler, "budget": 4, "seeds": 1}
    sweeps.run(TINY | {"search": search, "limits": {"parameters": 30_000}}, data=data, out=tmp_path)
    assert {record["settings"]["model"]["width"] for record in trainings(tmp_path).values()} <= {0.25, 0.5}
    assert len(pd.read_csv(tmp_path / "study" / "search.csv")) == (2 if sampler == "grid" else 4)
    tested = TrainingIndex.load(tmp_path / "store/datasets" / StudyRecord.load(tmp_path / "study").cells[0].dataset)
    assert len(tested.source_labels) == len(read_dcase(data).train)


def student_of(**teacher):
    return {"cells": [{"name": "Big", **teacher}, {"name": "Small", "distill.teacher": "big", "data.fraction": 0.5}]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.fraction": 0.01}, "data.fraction is 0.01, which leaves no labelled training clip"),
        (student_of(), r"distill.teacher trains on \d+ clips that its student may not see"),
        (student_of(**{"data.fraction": 0.5, "features.seconds": 1}), "distill.teacher has another features.seconds"),
        (student_of(**{"distill.teacher": "Small"}), "has a distill.teacher itself"),
        ({"distill.teacher": "Nobody"}, "distill.teacher is 'Nobody'"),
        ({"distill.temperature": 3}, "no cell has a distill.teacher"),
        ({"finetune.lr": 0.1}, "finetune.per_device is not true"),
        ({"pretrain.momentum": 0.5}, "pretrain.optimizer is not sgd"),
        ({"pretrain.warmup": 0.1}, "pretrain.warmup_steps takes its place"),
        ({"pretrain.warmup_steps": 2_000}, "pretrain.warmup_steps is 2,000, but 54 clips give only 13 steps"),
        ({"normalization": "MVN"}, "only the adaptation recipe"),
        ({"limits.macs": "1e3"}, "No cell is within the study's limits:\n.* where limits.macs is 1,000"),
        (
            {"limits.bytes": 99, "search": {"space": {"model.width": {"choice": [0.25, 1]}}}},
            "(?s)No candidate.*limits.bytes is 99",
        ),
    ],
)
def test_bad_input_names_its_setting_before_any_training(data, tmp_path, settings, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.run(TINY | settings, data=data, out=tmp_path)
    assert not trainings(tmp_path)
