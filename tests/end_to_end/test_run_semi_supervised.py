"""The semi-supervised recipe and a search, on a real local Ray with real MLflow."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file
from support.workspaces import mlflow_runs, run_packs_here, trainings

import sweeps
from asc.data.formats import cas
from asc.data.synthetic import SCENE_LIST, generate_scenes
from asc.settings import SyntheticSettings
from sweeps.records.study import StudyRecord
from trainables.store.folders import read_history

pytestmark = pytest.mark.usefixtures("local_ray")
SMALL = {"pretrain.epochs": 2, "finetune.epochs": 4, "finetune.batch": 6, "finetune.lr": 5e-3, "precision": "fp32"}
ONE_SYSTEM = SMALL | {"grid": {"model.name": ["cp-resnet"]}}


@pytest.fixture(scope="module")
def data(tmp_path_factory, corpus):
    """With a copy of some unlabelled clips as its evaluation list."""
    folder = tmp_path_factory.mktemp("scenes")
    generate_scenes(folder, SyntheticSettings(classes=3, scene_clips=45))
    for scene in range(3):
        shutil.copy(folder / "scenes" / f"place{scene:02}_1.wav", folder / "scenes" / f"=eval{scene}.wav")
    (folder / cas.EVALUATION).write_text("filename,scene_label\n=eval0,\n=eval1,\n=eval2,\n")
    return {"data": folder / SCENE_LIST, "pretrain_data": corpus}


@pytest.fixture(scope="module")
def first(local_ray, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        return out, sweeps.run("demo-semi-supervised", **data, out=out, seeds=2, overrides=SMALL)


@pytest.fixture
def out(first, tmp_path, monkeypatch):
    monkeypatch.setattr("analysis.figures.gallery.draw_all", lambda analysis: {})
    return shutil.copytree(first[0], tmp_path / "out")


def test_the_three_systems_get_both_scores_on_true_labels_with_tests_and_figures(first):
    out, results = first
    folder = out / "demo-semi-supervised"
    assert list(results.columns[:5]) == ["model.name", "model.damping", "phase", "seed", "domain"]
    assert len(results) == 3 * 3 * 2 and set(results["n"]) == {9}
    # Chance is 33. After so few epochs, the scores depend on the processor's rounding.
    assert results["macro_accuracy"].mean() > 40
    table = pd.read_csv(folder / "table.csv", nrows=3)
    assert list(table.columns) == [
        "System",
        "model.damping",
        "1-acc, finetuned",
        "Control, labelled_only",
        "2-acc, pseudo_labelled",
    ]
    damped = results.query("`model.damping` == 0.1 and phase == 'pseudo_labelled'")["macro_accuracy"]
    assert table.iloc[2, 4].startswith(f"{damped.mean():.1f} ({damped.std():.1f})")
    tests = pd.read_csv(folder / "tests.csv").query("family == 'against the control without unlabelled clips'")
    assert len(tests) == 3 and set(tests["metric"]) == {"macro_accuracy"} and tests["bootstrap_low"].notna().any()
    assert "71 frames (1.42 s) × 32 bands" in (folder / "report.html").read_text()

    client, (summary,) = mlflow_runs(out, "summary", folder.name)
    assert {"confusion.png", "figure2.png", "table.md", "predictions"} <= {
        item.path for item in client.list_artifacts(summary.info.run_id)
    }
    assert [
        len(mlflow_runs(out, level, folder.name)[1]) for level in ("pretrain", "finetune", "pseudolabel", "seed")
    ] == [6, 18, 6, 18]
    assert {run.data.params.get("receptive_field.frames") for run in mlflow_runs(out, "finetune", folder.name)[1]} == {
        None,
        "71",
    }


def test_the_control_goes_on_from_the_first_phase_on_labelled_clips_alone(first):
    record, stages = StudyRecord.load(first[0] / "demo-semi-supervised"), trainings(first[0])
    (_, tuned, _), (_, parent, control, _), (*_, second, _) = (next(record.chain_keys(at))[1] for at in range(3))
    assert parent == tuned and stages[control]["settings"]["finetune"] == stages[second]["settings"]["finetune"]
    losses = [read_history(first[0] / "store" / "stages" / key)[0]["train_loss"] for key in (tuned, control)]
    assert losses[1] < losses[0] and stages[control]["weights"] != stages[second]["weights"]


def test_an_exported_ensemble_gives_the_evaluation_lists_predictions(first, data, tmp_path):
    folder = first[0] / "demo-semi-supervised"
    sweeps.export(folder, tmp_path / "model", cell="CP-ResNet, model.damping=0.1, pseudo_labelled", ensemble=True)
    predicted = sweeps.predict(tmp_path / "model", sorted(data["data"].parent.glob("scenes/=eval*")))
    written = pd.read_csv(next(folder.glob("predictions/9-*.csv")))
    assert written["filename"].tolist() == ["'=eval0", "'=eval1", "'=eval2"]
    assert written["scene_label"].tolist() == predicted["label"].tolist()
    np.testing.assert_allclose(written["probability"], predicted["probability"], atol=1e-4)

    sweeps.export(folder, tmp_path / "teacher", cell="CP-ResNet, model.damping=0.1, finetuned", seed=1)
    guessed = pd.read_csv(next(folder.glob("pseudo_labels/9-*.csv")))
    audio = [data["data"].parent / "scenes" / f"{name}.wav" for name in guessed["filename"]]
    assert (
        len(guessed) == 54
        and guessed["seed_1"].tolist() == sweeps.predict(tmp_path / "teacher", audio)["label"].tolist()
    )


@pytest.mark.usefixtures("in_process")
def test_sweeping_fine_tuning_reuses_every_pretraining_and_an_empty_round_is_reported(out, data):
    before = trainings(out)
    cells = [
        {"name": "Never sure", "finetune.lr": 1e-9, "pseudo_label.threshold": 0.99},
        {"name": "Restarted", "pseudo_label.restart": True, "pseudo_label.rounds": 2},
        {"name": "FixMatch", "semi_supervised": "FixMatch", "consistency.ratio": 2},
        {"name": "Mean Teacher", "semi_supervised": "MeanTeacher", "consistency.ratio": 2},
        {"name": "Leaking", "data.split": "random"},
        {"name": "Wild", "finetune.lr": 1e30},
    ]
    overrides = {name: value for name, value in ONE_SYSTEM.items() if name != "finetune.lr"}
    cells = [{"finetune.lr": 5e-3} | cell for cell in cells]
    results = sweeps.run("demo-semi-supervised", **data, out=out, seeds=1, overrides=overrides | {"cells": cells})
    new = [stage for key, stage in trainings(out).items() if key not in before]
    assert {stage["kind"] for stage in new} == {"finetune"} and len(new) == 10
    table = (out / "demo-semi-supervised" / "table.csv").read_text()
    assert "No pseudo-label passed pseudo_label.threshold" in table and "of: Never sure" in table
    assert results.query("`finetune.lr` == 1e30")["macro_accuracy"].tolist() == pytest.approx([100 / 3] * 3)

    folder = out / "demo-semi-supervised"
    assert results.query("`data.split` == 'random'")["caveats"].tolist() == ["leaking split"] * 3
    marked = [folder / name for name in ("table.md", "table.tex", "table.csv", "tests.csv", "report.html")]
    assert all("leaking split" in path.read_text() for path in (*marked, *folder.glob("p*/*Leaking*.csv")))
    assert sum(run.data.tags.get("caveats") == "leaking split" for run in mlflow_runs(out, "seed", folder.name)[1]) == 3
    assert "[leaking split]" in json.dumps(sweeps.compare(folder / "results.csv"))


@pytest.mark.usefixtures("in_process")
def test_fine_tuning_from_a_checkpoint_equals_fine_tuning_from_that_pretraining(out, data, tmp_path):
    _, (pretraining, tuned, _) = next(StudyRecord.load(out / "demo-semi-supervised").chain_keys(6))
    shutil.copy(out / "store" / "stages" / pretraining / "weights.safetensors", tmp_path / "mine.safetensors")
    overrides = ONE_SYSTEM | {
        "name": "own",
        "finetune.checkpoint": str(tmp_path / "mine.safetensors"),
        "semi_supervised": "none",
    }
    del overrides["pretrain.epochs"]
    sweeps.run("demo-semi-supervised", data=data["data"], out=out, seeds=1, overrides=overrides)
    _, (own, _) = next(StudyRecord.load(out / "own").chain_keys(0))
    assert own != tuned and trainings(out)[own]["weights"] == trainings(out)[tuned]["weights"]
    assert "cover that checkpoint alone" in (out / "own" / "table.md").read_text() and sweeps.clean(out) == {}
    assert load_file(tmp_path / "mine.safetensors")["extractor.stem.weight"].shape[1] == 2


@pytest.mark.slow
def test_a_search_chooses_on_validation_clips_tests_on_fresh_seeds_and_extends(data, tmp_path, request, monkeypatch):
    out, folder = tmp_path, tmp_path / "demo-damping"
    overrides = SMALL | {"finetune.epochs": 2, "search": {"budget": 2, "batch": 2}}
    sweeps.run("demo-damping", **data, out=out, seeds=2, overrides=overrides)
    candidates, before = pd.read_csv(folder / "search.csv"), trainings(out)
    (winner,) = candidates.query("winner").itertuples()
    assert sorted(candidates["seeds"]) == [1, 2] and winner.seeds == 2
    journal = StudyRecord.load(folder).search
    last = [stage for stage in journal.stages.values() if stage.label == f"finetune candidate {winner.candidate} (2)"][
        -1
    ]
    kept = [
        pd.read_json(out / "store" / "stages" / key / "history.jsonl", lines=True)["validation_macro_accuracy"].max()
        for key in last.keys
    ]
    assert winner.mean == pytest.approx(np.mean(kept))
    (test,) = pd.read_csv(folder / "tests.csv").itertuples()
    assert (test.family, test.n) == ("the winner against the reference", 2) and test.against.startswith(
        "Reference, model.damping=0.1, model.rho=4"
    )
    assert sweeps.plan(folder / "winner.yaml", **data, out=out)["remaining"] == 0
    assert sweeps.plan("demo-damping", **data, out=out, seeds=2, overrides=overrides)["remaining"] == 0
    client, (summary,) = mlflow_runs(out, "summary", folder.name)
    assert {"heat_map.png", "budget.png", "search.csv", "winner.yaml"} <= {
        item.path for item in client.list_artifacts(summary.info.run_id)
    }

    request.getfixturevalue("in_process")
    monkeypatch.setattr("analysis.figures.gallery.draw_all", lambda analysis: {})
    sweeps.run("demo-damping", **data, out=out, seeds=2, overrides=overrides | {"search": {"budget": 3, "batch": 2}})
    assert before.items() <= trainings(out).items() and sweeps.clean(out) == {}
    pd.testing.assert_frame_equal(
        pd.read_csv(folder / "search.csv")[:2].drop(columns="winner"), candidates.drop(columns="winner")
    )
    runs = mlflow_runs(out, "candidate", folder.name)[1]
    assert len(runs) == 3 and all({"model.damping", "receptive_field.frames"} <= run.data.params.keys() for run in runs)

    unfinished = json.loads((folder / "search.json").read_text())
    unfinished["searches"][0]["results"] |= {"finished": False, "budget": 9}
    (folder / "search.json").write_text(json.dumps(unfinished))
    assert "has scored 3 of 9 candidates" in (sweeps.report(folder) / "report.html").read_text()


def test_data_that_cannot_serve_is_refused_before_training(data, tmp_path):
    def refused(message, **changes):
        with pytest.raises(sweeps.InputError, match=message):
            sweeps.run("demo-semi-supervised", **data | changes, out=tmp_path / "out")

    def manifest(paths):
        (tmp_path / "m.csv").write_text("path,label\n" + "".join(f"{path},{at % 2}\n" for at, path in enumerate(paths)))
        return tmp_path / "m.csv"

    refused("Name it with --pretrain-data", pretrain_data=None)
    refused(
        "augment.modulation needs parallel clips", pretrain_data=manifest(data["pretrain_data"].glob("audio/*-a.wav"))
    )
    scenes = manifest(data["data"].parent.glob("scenes/place*"))
    refused("holds these validation or test clips", pretrain_data=scenes, overrides={"augment.modulation": False})
    refused("finetune.batch is 500, but there are only 27 labelled", overrides={"finetune.batch": 500})
    refused("consistency.ratio × finetune.batch is 84", overrides={"semi_supervised": "FixMatch"})
    assert not list(tmp_path.glob("out/store/stages/*"))
