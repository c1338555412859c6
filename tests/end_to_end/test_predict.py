"""Exported models of the demo, and users' own models and methods."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.processes import scenesweep

import sweeps
from asc.data.formats.dcase import read_dcase
from sweeps.records.study import StudyRecord
from trainables.store.folders import read_history

CELL = "MVN-ADA, dependent"
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def clips_of(out, side, device):
    corpus = read_dcase(next(out.glob("store/corpora/*")))
    return {corpus.root / clip.path: clip.label for clip in getattr(corpus, side) if clip.device == device}


def accuracy(model, out, recorder, **options):
    truth = clips_of(out, "test", recorder)
    return 100 * np.mean(sweeps.predict(model, truth, **options)["label"].to_numpy() == list(truth.values()))


@pytest.fixture(scope="module")
def model(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    scenesweep("export", demo[0] / "demo", "--cell", CELL, "--to", folder)
    return folder


@pytest.mark.parametrize(
    ("cell", "query"),
    [
        ("mvn-cada,independent", "normalization == 'MVN' and adaptation == 'CADA' and setting == 'independent'"),
        (
            "ADA + MVM, dependent",
            "normalization == 'MVM' and adaptation == 'ADA' and setting == 'dependent' and applied == 'inference'",
        ),
        ("No treatment", "normalization == 'none' and adaptation == 'none'"),
    ],
)
def test_predictions_give_the_accuracy_of_the_results(demo, tmp_path, cell, query):
    sweeps.export(demo[0] / "demo", tmp_path / "model", cell=cell, seed=1)
    scores = (
        pd.read_csv(demo[0] / "demo" / "results.csv").query(f"{query} and seed == 1").set_index("domain")["accuracy"]
    )
    assert [accuracy(tmp_path / "model", demo[0], device, device=device) for device in "abc"] == pytest.approx(
        scores[list("abc")].tolist()
    )


def test_the_seed_is_chosen_on_source_validation_clips(demo, tmp_path):
    record = StudyRecord.load(demo[0] / "demo")
    keys = dict(record.chain_keys(record.design.find("MVN, dependent")))
    best = [
        max(epoch["validation_accuracy"] for epoch in read_history(demo[0] / "store" / "stages" / keys[seed][0]))
        for seed in range(3)
    ]
    card = sweeps.export(demo[0] / "demo", tmp_path / "model", cell="MVN, dependent")
    assert (card.seeds, card.provenance["selection"]) == ([np.argmax(best)], "best source validation accuracy")
    assert sorted(path.suffix for path in (tmp_path / "model").iterdir()) == ["", ".json", ".safetensors"]
    assert str(demo[0]) not in (tmp_path / "model" / "model.json").read_text()


def test_an_ensemble_averages_its_seeds(demo, tmp_path):
    clips, tables = list(clips_of(demo[0], "test", "a"))[:20], []
    for name, options in enumerate([{"ensemble": True}, *({"seed": seed} for seed in range(3))]):
        sweeps.export(demo[0] / "demo", tmp_path / str(name), cell=CELL, **options)
        tables.append(sweeps.predict(tmp_path / str(name), clips, device="a"))
    agreed = np.all([table["label"] == tables[0]["label"] for table in tables], axis=0)
    assert agreed.sum() > 10
    np.testing.assert_allclose(
        tables[0]["probability"][agreed], np.mean([t["probability"][agreed] for t in tables[1:]], axis=0), atol=2e-6
    )


@pytest.mark.parametrize("cell", [CELL, "No treatment"])
def test_calibration_repairs_a_new_recorder(demo, tmp_path, cell):
    sweeps.export(demo[0] / "demo", tmp_path / "model", cell=cell)
    (tmp_path / "unlabelled").mkdir()
    for at, path in enumerate(clips_of(demo[0], "train", "b")):
        shutil.copy(path, tmp_path / "unlabelled" / f"{at}.wav")
    before, after = (
        accuracy(tmp_path / "model", demo[0], "b", **options)
        for options in ({}, {"calibrate": tmp_path / "unlabelled"})
    )
    assert before < 75 and after > 85


def test_silence_and_other_files_are_named_and_cancelling_channels_need_a_choice(demo, model, tmp_path, capsys):
    path, label = next(iter(clips_of(demo[0], "test", "b").items()))
    soundfile.write(tmp_path / "dead.wav", np.zeros(24_000), 16_000)
    soundfile.write(tmp_path / "wired.wav", soundfile.read(path)[0][:, None] * [1, -1], 16_000, "FLOAT")
    (tmp_path / "notes.md").touch()
    with pytest.raises(sweeps.InputError, match=r"wired\.wav: its channels cancel"):
        sweeps.predict(model, tmp_path, device="b")
    assert sweeps.predict(model, tmp_path, device="b", channel=2)["label"][1] == label
    said = capsys.readouterr().err
    assert f"silent: {tmp_path / 'dead.wav'}" in said and "notes.md" in said


def test_the_command_prints_csv_and_loads_neither_ray_nor_mlflow(demo, model, tmp_path):
    truth = clips_of(demo[0], "test", "b")
    first, *_, last = truth
    soundfile.write(
        tmp_path / "=long.flac",
        np.concatenate([soundfile.read(path)[0] for path in (first, last, last)]),
        16000,
        "PCM_24",
    )
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sweeps", "predict", model, first, "=long.flac", "--device", "B"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        check=True,
    )
    table = pd.read_csv(io.StringIO(process.stdout))
    assert table[["path", "label"]].values.tolist() == [[str(first), truth[first]], ["'=long.flac", truth[last]]]
    assert not {"ray", "mlflow", "pandas"} & set(process.stderr.split())
    segments = sweeps.predict(model, tmp_path, device="b", segments=True)
    assert segments[["start", "label"]].values.tolist() == [[0, truth[first]], [1.5, truth[last]], [3, truth[last]]]
    assert segments["probability"][0] == pytest.approx(table["probability"][0], abs=2e-6)


@pytest.mark.parametrize(
    "alter",
    [
        lambda folder: (folder / "model.json").write_text(
            (folder / "model.json").read_text().replace("scene00", "scene09")
        ),
        lambda folder: next(folder.glob("*.safetensors")).write_bytes(b"\x80\x04"),
        lambda folder: next(folder.glob("*.safetensors")).unlink(),
        lambda folder: (folder / "SHA256SUMS").write_text(""),
    ],
)
def test_an_altered_model_is_refused(demo, model, tmp_path, alter):
    alter(shutil.copytree(model, tmp_path / "model"))
    with pytest.raises(sweeps.InputError, match="altered"):
        accuracy(tmp_path / "model", demo[0], "a")


def test_requests_that_cannot_be_met(demo, model, tmp_path):
    clip, study = next(iter(clips_of(demo[0], "test", "a"))), demo[0] / "demo"
    for call, message in [
        (lambda: sweeps.predict(model, clip, device="z"), "knows the devices a, b, c"),
        (lambda: sweeps.predict(model, clip, calibrate=clip), "at least 10 clips"),
        (lambda: sweeps.predict(model, [clip, tmp_path / "gone.wav"]), "gone.wav: missing"),
        (lambda: sweeps.predict(model, tmp_path), "no audio"),
        (lambda: sweeps.predict(study, clip), "not an exported model"),
        (lambda: sweeps.export(study, tmp_path / "x"), "--cell:\n  No treatment"),
        (lambda: sweeps.export(study, tmp_path / "x", cell=CELL, seed=7), "0, 1, 2"),
        (lambda: sweeps.export(study, model, cell=CELL), "already exists"),
    ]:
        with pytest.raises(sweeps.InputError, match=message):
            call()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLES, tmp_path / "project") / "mine.yaml"


@pytest.mark.slow
def test_the_worked_example_runs_packed_exports_and_follows_its_source(
    example, tmp_path, local_ray, without_figures, monkeypatch, request
):
    out = tmp_path / "runs"
    results = sweeps.run(example, out=out, seeds=2)
    assert [cell.label for cell in StudyRecord.load(out / "mine").design.cells] == [
        "No treatment",
        "ADA",
        "mine:MeanAlignment, adapt.options.weight=0.1",
        "mine:MeanAlignment, adapt.options.weight=1",
    ]
    assert results.query("domain == 'source'")["accuracy"].mean() > 50
    assert "mine:MeanAlignment" in (out / "mine" / "report.html").read_text()

    def weights(workspace):
        return {path.parent.name: path.read_bytes() for path in workspace.glob("store/stages/*/weights.safetensors")}

    # Its `nn.Dropout` draws from torch's shared generator, which must not tie a seed to its pack.
    request.getfixturevalue("in_process")
    monkeypatch.setattr("sweeps.execution.workers.Workers.count", lambda self: 1)
    sweeps.run(
        example,
        out=tmp_path / "packed",
        seeds=2,
        overrides=["resources.pack=2", "grid.adapt.options.weight=[1]", "grid.adaptation=mine:MeanAlignment"],
    )
    assert weights(tmp_path / "packed").items() < weights(out).items() and len(set(weights(out).values())) == 8
    assert {
        json.loads(path.read_text())["results"].get("pack", 2)
        for path in (tmp_path / "packed").glob("store/stages/*/stage.json")
    } == {2}

    sweeps.export(out / "mine", tmp_path / "model", cell="ADA", seed=0)
    with pytest.raises(sweeps.InputError, match="--trust-code"):
        accuracy(tmp_path / "model", out, "b")
    expected = results.query("adaptation == 'ADA' and seed == 0 and domain == 'b'")["accuracy"].item()
    assert accuracy(tmp_path / "model", out, "b", trust_code=True) == pytest.approx(expected)

    module = example.with_name("mine.py")
    assert sweeps.plan(example, out=out, seeds=2)["remaining"] == 0
    module.write_text(module.read_text().replace("Dropout(0.1)", "Dropout(0.5)"))
    assert sweeps.plan(example, out=out, seeds=2)["remaining"] == 8
    sweeps.run(
        example, out=tmp_path / "packed", seeds=1, overrides=["grid={adaptation: [none]}", "adapt={}", "name=edited"]
    )
    assert len(set(weights(tmp_path / "packed").values())) == 5
