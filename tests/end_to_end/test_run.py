"""Studies on a real local Ray, with real MLflow."""

import itertools
import json
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from safetensors.numpy import load_file
from support.processes import scenesweep
from support.workspaces import mlflow_runs, trainings
from typer.testing import CliRunner

import sweeps
from asc.data.formats.dcase import read_dcase
from sweeps.cli.app import app
from sweeps.execution.workers import Workers
from sweeps.records.study import StudyRecord
from trainables.store.folders import read_history

pytestmark = pytest.mark.usefixtures("local_ray", "without_figures")


def weights(out):
    return {key: stage["weights"] for key, stage in trainings(out).items()}


def newly_trained(out, before):
    after = trainings(out)
    assert all(after[key] == stage for key, stage in before.items())
    return sorted((stage["kind"], stage["seed"]) for key, stage in after.items() if key not in before)


@pytest.fixture(scope="module")
def first(local_ray, without_figures, tiny, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "a 100% odd? name"
    return out, sweeps.run(tiny, data=corpus, out=out)


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "out")


def test_results_have_a_row_per_cell_seed_and_domain(first, corpus):
    out, results = first
    assert list(results.columns) == [
        "normalization",
        "adaptation",
        "seed",
        "domain",
        "n",
        "accuracy",
        "macro_accuracy",
        "log_loss",
        "cell",
    ]
    assert len(results) == 4 * 2 * 5
    assert results[["domain", "n"]][:5].values.tolist() == [
        ["source", 12],
        ["target", 24],
        ["a", 12],
        ["b", 12],
        ["c", 12],
    ]
    pd.testing.assert_frame_equal(results, pd.read_csv(out / "tiny" / "results.csv"))

    clips = sorted(read_dcase(corpus).test, key=lambda clip: (clip.device, clip.name))
    _, keys = next(StudyRecord.load(out / "tiny").chain_keys(0))
    predicted = load_file(out / "store" / "stages" / keys[-1] / "predictions.safetensors")["probabilities"].argmax(1)
    right = [
        f"scene{guess:02d}" == clip.label for guess, clip in zip(predicted, clips, strict=True) if clip.device != "a"
    ]
    assert results["accuracy"][1] == pytest.approx(100 * np.mean(right))


def test_mlflow_shows_cells_seeds_trainings_and_the_summary(out, first):
    client, cells = mlflow_runs(out, "cell")
    seeds, results = mlflow_runs(out, "seed")[1], first[1].query("normalization == 'MVN' and adaptation == 'CADA'")
    assert (len(cells), len(seeds)) == (4, 8)
    (cell,) = (run for run in cells if run.info.run_name == "MVN-CADA, dependent")
    target = results.query("domain == 'target'")["accuracy"]
    assert (cell.data.metrics["target_accuracy_mean"], cell.data.metrics["target_accuracy_sd"]) == pytest.approx(
        (target.mean(), target.std())
    )

    (seed,) = (run for run in seeds if run.info.run_name == "MVN-CADA, dependent, seed 1")
    assert seed.data.tags["mlflow.parentRunId"] == cell.info.run_id
    assert seed.data.params.items() >= {"normalization": "MVN", "adaptation": "CADA", "seed": "1"}.items()
    assert seed.data.metrics["device_b_accuracy"] == results.query("seed == 1 and domain == 'b'")["accuracy"].item()
    pretrain, adapt = (client.get_run(seed.data.tags[f"{kind}_run"]) for kind in ("pretrain", "adapt"))
    assert (pretrain.info.run_name, adapt.info.run_name) == (
        "pretrain MVN, seed 1",
        "adapt MVN-CADA, dependent, seed 1",
    )
    history = read_history(out / "store" / "stages" / pretrain.data.tags["scenesweep.id"])
    curve = client.get_metric_history(pretrain.info.run_id, "train_loss")
    assert [(point.step, point.value) for point in curve] == [
        (entry["epoch"], entry["train_loss"]) for entry in history
    ]

    (summary,) = mlflow_runs(out, "summary")[1]
    assert {"table.md", "tests.csv", "report.html"} <= {
        item.path for item in client.list_artifacts(summary.info.run_id)
    }
    assert {run.info.status for run in client.search_runs([cell.info.experiment_id])} == {"FINISHED"}


def test_each_run_leads_to_its_model_its_data_and_its_code(out, first, corpus, tmp_path):
    client, runs = (
        mlflow_runs(out, "cell")[0],
        {level: mlflow_runs(out, level)[1] for level in ("cell", "seed", "pretrain", "adapt")},
    )
    for run in itertools.chain(*runs.values()):
        (given,) = client.get_run(run.info.run_id).inputs.dataset_inputs
        assert json.loads(given.dataset.source)["uri"] == str(corpus)
        assert (out / "store" / "datasets" / given.dataset.digest).is_dir() and Path(run.data.tags["folder"]).is_dir()
        assert f"torch {version('torch')}" in run.data.tags["versions"] and run.info.end_time > run.info.start_time
    for run in (*runs["pretrain"], *runs["adapt"]):
        stage = json.loads(Path(run.data.tags["folder"], "stage.json").read_text())
        assert (run.info.start_time, run.info.end_time) == (int(1000 * stage["started"]), int(1000 * stage["ended"]))
        curve = [epoch["validation_accuracy"] for epoch in read_history(Path(run.data.tags["folder"]))]
        assert run.data.metrics["kept_validation_accuracy"] == (
            max(curve) if stage["kind"] == "pretrain" else curve[-1]
        )
    assert {point.step for point in client.get_metric_history(runs["cell"][0].info.run_id, "target_accuracy_mean")} == {
        0
    }

    query = "params.normalization = 'MVN' and params.adaptation = 'CADA' and params.setting = 'dependent'"
    found = client.search_runs([runs["cell"][0].info.experiment_id], query)
    assert sorted(run.data.tags["level"] for run in found) == ["adapt", "adapt", "cell", "seed", "seed"]
    adapted = next(run for run in found if run.data.tags["level"] == "adapt")
    scenesweep(*shlex.split(adapted.data.tags["export"])[1:], "--to", tmp_path / "model")
    (weights,) = (tmp_path / "model").glob("*.safetensors")
    assert weights.read_bytes() == Path(adapted.data.tags["folder"], "weights.safetensors").read_bytes()


def test_running_again_trains_nothing_and_rebuilds_mlflow(out, first, tiny, corpus):
    before = trainings(out)
    (out / "mlflow.db").unlink()
    assert sweeps.plan(tiny, data=corpus, out=out)["remaining"] == sweeps.plan(tiny, out=out)["remaining"] == 0
    pd.testing.assert_frame_equal(sweeps.run(tiny, data=corpus, out=out), first[1])
    assert newly_trained(out, before) == []
    assert [len(mlflow_runs(out, level)[1]) for level in ("cell", "seed", "pretrain", "adapt", "summary")] == [
        4,
        8,
        4,
        4,
        1,
    ]


@pytest.mark.usefixtures("in_process")
def test_more_seeds_train_only_the_new_ones(out, tiny, corpus):
    before = trainings(out)
    assert sweeps.plan(tiny, out=out, seeds=3)["remaining"] == 4
    sweeps.run(tiny, data=corpus, out=out, seeds=3)
    assert newly_trained(out, before) == [("adapt", 2)] * 2 + [("pretrain", 2)] * 2
    assert [run.data.metrics["seeds"] for run in mlflow_runs(out, "cell")[1]] == [3] * 4
    assert len(mlflow_runs(out, "seed")[1]) == 12
    assert not (out / "tiny" / "revisions").exists()


@pytest.mark.usefixtures("in_process")
def test_a_changed_adaptation_reuses_pretraining_and_keeps_the_earlier_outputs(out, tiny, corpus):
    before, earlier = trainings(out), (out / "tiny" / "results.csv").read_bytes()
    sweeps.run(tiny, data=corpus, out=out, overrides={"adapt.lr": 1e-3})
    assert newly_trained(out, before) == [("adapt", 0)] * 2 + [("adapt", 1)] * 2
    assert (sweeps.report(out / "tiny" / "revisions" / "1") / "results.csv").read_bytes() == earlier
    assert sorted(run.data.tags["revision"] for run in mlflow_runs(out, "cell")[1]) == ["1"] * 4 + ["2"] * 4
    client, (run, *_) = mlflow_runs(out, "cell")
    for query in ("tags.revision = '2'", "tags.in_revision_2 = 'true'"):
        levels = Counter(one.data.tags["level"] for one in client.search_runs([run.info.experiment_id], query))
        assert levels == {"cell": 4, "seed": 8, "pretrain": 4, "adapt": 4, "summary": 1}
    assert (
        len(client.search_runs([run.info.experiment_id], "tags.in_revision_1 = 'true' and tags.level = 'pretrain'"))
        == 4
    )


def test_changed_audio_is_never_answered_from_old_results(out, tiny, own_corpus):
    def remaining():
        return sweeps.plan(tiny, data=own_corpus, out=out)["remaining"]

    def invert(clips):
        for path in (own_corpus / clip.name for clip in clips):
            stamp, (audio, rate) = path.stat(), soundfile.read(path)
            soundfile.write(path, -audio, rate, "PCM_24")
            os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
            assert path.stat().st_size == stamp.st_size

    listed = read_dcase(own_corpus).train
    assert remaining() == 0
    invert([clip for clip in listed if clip.device == "b"][:2])
    assert remaining() == 4
    invert(listed[:1])
    assert remaining() == 8


def test_a_seed_has_the_same_bits_packed_and_in_a_reused_worker(first, tiny, corpus, tmp_path, monkeypatch):
    # One worker takes every pack in turn, so here each stage but the first follows another in its process.
    monkeypatch.setattr(Workers, "count", lambda self: 1)
    sweeps.run(tiny, data=corpus, out=tmp_path, seeds=3, overrides={"resources.pack": 3})
    packs = [{stage["results"]["pack"] for stage in trainings(out).values()} for out in (first[0], tmp_path)]
    assert packs[0] == {1} and max(packs[1]) > 1
    assert weights(first[0]).items() <= weights(tmp_path).items()


@pytest.mark.usefixtures("in_process")
def test_scrambling_target_training_labels_changes_no_weight(first, tiny, own_corpus, tmp_path):
    path, scramble = own_corpus / "evaluation_setup" / "fold1_train.txt", random.Random(0)
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    scramble.shuffle(rows)
    path.write_text(
        "".join(
            f"{name}\t{label if name.endswith('-a.wav') else scramble.choice(['scene00', 'other', ''])}\n"
            for name, label in rows
        )
    )
    sweeps.run(tiny, data=own_corpus, out=tmp_path / "out")
    assert weights(tmp_path / "out") == weights(first[0])


@pytest.mark.usefixtures("in_process")
def test_a_diverged_seed_scores_chance_and_is_marked(out, tiny, corpus):
    results = sweeps.run(tiny, data=corpus, out=out, overrides={"adapt.lr": 1e37})
    assert results.query("adaptation == 'CADA'")["accuracy"].tolist() == pytest.approx([100 / 3] * 20)
    table = (out / "tiny" / "table.md").read_text()
    assert table.count("33.3 (0.0) ‡2") == 4 and "diverged" in table


def test_resources_that_no_node_has_are_refused_before_anything_changes(out, tiny, corpus):
    record = (out / "tiny" / "study.json").read_bytes()
    with pytest.raises(sweeps.InputError, match=r"resources.cpus is 999.*\n  a node has \d+ CPUs"):
        sweeps.run(tiny, data=corpus, out=out, overrides={"resources.cpus": 999, "adapt.lr": 1e-3})
    assert (out / "tiny" / "study.json").read_bytes() == record


@pytest.mark.usefixtures("in_process")
def test_a_tracking_server_that_is_down_costs_no_result_and_leaks_no_password(out, tiny, corpus, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        assert len(sweeps.run(tiny, data=corpus, out=out, seeds=3, tracking_uri=uri)) == 60
    printed = capsys.readouterr().err
    assert "MLflow is not up to date" in printed and "hunter2" not in printed


@pytest.mark.usefixtures("in_process")
def test_auto_precision_is_settled_once(out, tiny, corpus):
    path = out / "tiny" / "study.json"
    settled = json.loads(path.read_text())
    other = {"fp32": "bf16", "bf16": "fp32"}[settled["auto_precision"]]
    path.write_text(json.dumps(settled | {"auto_precision": other}))
    sweeps.run(tiny, data=corpus, out=out, seeds=1, overrides=["precision=auto", "grid={normalization: [none]}"])
    _, keys = next(StudyRecord.load(out / "tiny").chain_keys(0))
    assert trainings(out)[keys[0]]["settings"]["precision"] == other


def test_a_moved_workspace_keeps_its_artifacts(first, tiny, corpus, tmp_path):
    moved = shutil.copytree(first[0], tmp_path / "moved")
    sweeps.run(tiny, data=corpus, out=moved)
    client, (summary,) = mlflow_runs(moved, "summary")
    assert summary.info.artifact_uri.startswith(moved.as_uri())
    assert "table.md" in {item.path for item in client.list_artifacts(summary.info.run_id)}


@pytest.mark.usefixtures("in_process")
def test_damaged_files_are_noticed_and_made_again(out, first, tiny, corpus):
    stages = sorted(out.glob("store/stages/*/weights.safetensors"))
    damaged = [
        stages[0],
        stages[1].with_name("stage.json"),
        *out.glob("store/features/*/logmel.npy"),
        *out.glob("store/datasets/*/test.json"),
    ]
    for path in damaged:
        os.truncate(path, path.stat().st_size // 2)
    pd.testing.assert_frame_equal(sweeps.run(tiny, data=corpus, out=out), first[1])
    assert weights(out) == weights(first[0])


@pytest.mark.slow
def test_a_failed_stage_is_recorded_the_others_go_on_and_the_next_run_repairs_it(out, tiny, corpus, capsys):
    _, (parent, _) = next(StudyRecord.load(out / "tiny").chain_keys(0))
    path = out / "store" / "stages" / parent / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    arguments = [
        "run",
        str(tiny),
        "--data",
        str(corpus),
        "--out",
        str(out),
        "--set",
        "adapt.lr=1e-3",
        "--set",
        "resources.pack=2",
    ]
    process = CliRunner().invoke(app, arguments)
    assert process.exit_code == 1 and "Stages failed" in process.stderr
    assert "†n=1" in process.stdout
    assert sweeps.status(out)["studies"]["tiny"]["adapt"] == {"done": 3, "running": 0, "waiting": 0, "failed": 1}
    assert [run.info.status for run in mlflow_runs(out, "adapt")[1]].count("FAILED") == 1

    assert len(sweeps.run(tiny, data=corpus, out=out, overrides=["adapt.lr=1e-3"])) == 40
    assert {run.info.status for level in ("adapt", "cell") for run in mlflow_runs(out, level)[1]} == {"FINISHED"}


@pytest.mark.usefixtures("in_process")
def test_clean_removes_only_what_no_revision_needs_and_only_when_told(out, tiny, corpus):
    sweeps.run(tiny, data=corpus, out=out, seeds=1)
    assert sweeps.clean(out) == {}
    shutil.rmtree(out / "tiny" / "revisions")
    before = set(out.glob("store/stages/*"))
    assert "stages: 8 unneeded" in CliRunner().invoke(app, ["clean", "--out", str(out)]).stdout
    assert set(out.glob("store/stages/*")) == before
    CliRunner().invoke(app, ["clean", "--out", str(out), "--yes"])
    assert (
        len(list(out.glob("store/stages/*"))) == 8
        and sweeps.plan(tiny, data=corpus, out=out, seeds=1)["remaining"] == 0
    )
    shutil.rmtree(out / "tiny")
    assert sweeps.clean(out, remove=True).keys() == {"stages", "features", "datasets"}


def test_a_finished_study_loads_no_heavy_library_and_mends_whatever_was_changed(out, first, tiny, corpus):
    def run_again():
        code = "import sys; from sweeps.cli.app import app; app(standalone_mode=False); print(*sys.modules)"
        arguments = [sys.executable, "-c", code, "run", tiny, "--data", corpus, "--out", out]
        return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout

    sweeps.run(tiny, data=corpus, out=out)
    table = (out / "tiny" / "table.md").read_text()
    printed = run_again()
    assert printed.startswith(table) and not {"ray", "mlflow", "matplotlib", "pandas"} & set(printed.split())

    sweeps.report(out / "tiny", value="macro_accuracy")
    client, (deleted, *_) = mlflow_runs(out, "seed")
    client.delete_run(deleted.info.run_id)
    sweeps.run(tiny, data=corpus, out=out)
    assert (out / "tiny" / "table.md").read_text() == table and len(mlflow_runs(out, "seed")[1]) == 8


@pytest.mark.slow
def test_measuring_predicts_the_disk_and_feeds_the_live_display(first, tiny, corpus, tmp_path, monkeypatch):
    assert sweeps.plan(tiny, data=corpus, out=tmp_path)["hours"] is None
    plan = sweeps.plan(tiny, data=corpus, out=tmp_path, measure=True)
    stored = sum(
        path.stat().st_size for section in ("stages", "features") for path in first[0].glob(f"store/{section}/*/*")
    )
    assert plan["disk_gb"] == pytest.approx(stored / 1e9, rel=0.02) and not list(tmp_path.glob("store/stages/*"))
    assert 0 < plan["hours"] < sweeps.plan(tiny, data=corpus, out=tmp_path, overrides={"adapt.epochs": 300})["hours"]
    assert sweeps.plan(tiny, data=corpus, out=tmp_path, overrides={"model.width": 0.2})["hours"] is None

    left = []
    monkeypatch.setattr(
        "sweeps.execution.tuning.run_on_tune", lambda dispatcher: left.append(dispatcher.backlog.seconds_left(1))
    )
    sweeps.run(tiny, data=corpus, out=tmp_path)
    assert left[0] > 0
