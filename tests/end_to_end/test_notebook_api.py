"""The Python API on the demo: typed results, DataFrames as sources, an opened study and a kept model."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from support.processes import scenesweep

import sweeps
from asc.data.formats.dcase import read_dcase

CELL = "MVN-ADA, dependent"


@pytest.fixture(scope="module")
def stored(demo):
    return sweeps.open_study(demo[0] / "demo")


@pytest.fixture(scope="module")
def audio(demo):
    """The demo's test clips."""
    corpus = read_dcase(next(demo[0].glob("store/corpora/*")))
    return pd.DataFrame({"path": corpus.root / clip.path, "device": clip.device} for clip in corpus.test)


@pytest.fixture(scope="module")
def exported(stored, tmp_path_factory):
    sweeps.export(stored.folder, folder := tmp_path_factory.mktemp("exported") / "model", cell=CELL, seed=1)
    return folder


def test_a_dict_with_numpy_values_runs_and_its_axes_come_back_typed(in_process, without_figures, corpus, tmp_path):
    study = {
        "seeds": range(2),
        "grid": {"pretrain.lr": np.array([1e-4, 2e-3], np.float32), "pretrain.patience": [None, np.int64(2)]},
        "features": {"sample_rate": 16_000, "seconds": 1.5, "fft": 512, "hop": 128, "bands": 48},
        "model": {"width": 0.1, "hidden": 16},
    }
    overrides = {"pretrain.epochs": np.uint8(1), "grid.augment.mixup": np.array([False, True])}
    results = sweeps.run(study, data=corpus, out=tmp_path, overrides=overrides)
    chosen = (results["pretrain.lr"] == 1e-4) & results["pretrain.patience"].isna() & results["augment.mixup"]
    assert set(results["cell"][chosen]) == {
        "No treatment, pretrain.lr=0.0001, pretrain.patience=none, augment.mixup=true"
    }
    assert sweeps.compare(results) == sweeps.compare(tmp_path / "study" / "results.csv")


def test_a_dataframe_gives_the_tests_and_the_table_of_its_file(stored, without_figures, tmp_path):
    of_file = sweeps.compare(stored.folder / "results.csv", margin=2)
    read = pd.read_csv(stored.folder / "results.csv", engine="pyarrow")
    for frame in (stored.results, read, read.set_index(["cell", "seed"])):
        assert sweeps.compare(frame, margin=2) == of_file
    assert (sweeps.report(read, to=tmp_path) / "table.md").read_text().count("\n| MVN-CADA ") == 1
    own = pd.DataFrame({"Method": ["=a", "b"] * 3, "Seed": [0, 0, 1, 1, 2, 2], "err": [3, 1, 4, 1.5, 5, np.nan]})
    compared = sweeps.compare(own, value="err", by="Method", lower_is_better=True)
    assert [(cell["label"], cell["mean"]) for cell in compared["cells"]] == [("=a", 4), ("b", 1.25)]


def test_an_opened_study_agrees_with_its_files(stored):
    written = pd.read_csv(stored.folder / "tests.csv")
    assert list(stored.tests.columns) == list(written.columns)
    np.testing.assert_allclose(stored.tests["p_holm"].astype(float), written["p_holm"])
    predictions = stored.predictions(CELL)
    right = predictions.idxmax(axis=1) == predictions.index.get_level_values("label")
    scores = stored.results.query("cell == @CELL").set_index(["seed", "domain"])["accuracy"]
    for (seed, device), accuracy in right.groupby(["seed", "device"]).mean().items():
        assert scores[seed, device] == pytest.approx(100 * accuracy)
    curves = stored.curves(CELL)
    assert curves.groupby("stage")["epoch"].agg(["max", "size"]).to_numpy().tolist() == [[15, 45], [20, 60]]
    assert stored.curves()["training"].nunique() == 12


def test_the_network_turns_the_embeddings_into_the_stored_predictions(stored):
    network, embeddings = stored.network(CELL, seed=2), stored.embeddings(CELL, seed=2)
    assert isinstance(network, torch.nn.Module) and not network.training
    with torch.no_grad():
        probabilities = network.classifier(torch.tensor(embeddings.to_numpy())).softmax(1)
    expected = stored.predictions(CELL, seed=2).droplevel("seed")
    assert embeddings.index.equals(expected.index)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_a_list_gives_each_clip_its_device_and_a_submission_has_the_official_form(stored, exported, audio, tmp_path):
    shuffled = audio.sample(frac=1, random_state=0)
    shuffled.rename(columns={"path": "Filename", "device": "source_label"}).to_csv(tmp_path / "list.tsv", sep="\t")
    scenesweep("predict", exported, tmp_path / "list.tsv", "--submission", tmp_path / "output.csv")
    submission = pd.read_csv(tmp_path / "output.csv", sep="\t", index_col="filename")
    expected = (
        stored.predictions(CELL, seed=1).droplevel(["seed", "device", "label"]).rename(lambda name: Path(name).name)
    )
    assert list(submission.index) == [path.name for path in shuffled["path"]]
    assert list(submission.columns) == ["scene_label", *sorted(expected.columns)]
    np.testing.assert_allclose(submission[expected.columns], expected.loc[submission.index], atol=1e-5)
    assert submission["scene_label"].equals(expected.loc[submission.index].idxmax(axis=1))
    with pytest.raises(sweeps.InputError, match="it exists"):
        sweeps.predict(exported, shuffled, submission=tmp_path / "output.csv")


@pytest.mark.parametrize(
    "text",
    [
        "path,device\nx.wav,b\ny.wav,c\n",
        "\ufeffMy clips\n\nDevice;Path;Label\n B ;x.wav;park\n\n;;\nC;y.wav;bus\n",
        "filename\tsource_label\r\n.\\x.wav\tb\r\ny.wav\tc\r\nx.wav\tb\r\n",
    ],
)
def test_lists_as_people_save_them_give_one_result(exported, audio, tmp_path, text):
    for name, path in zip(("x.wav", "y.wav"), audio["path"], strict=False):
        shutil.copy(path, tmp_path / name)
    (tmp_path / "list.CSV").write_text(text)
    model = sweeps.load_model(exported)
    expected = [
        sweeps.predict(exported, tmp_path / name, device=device) for name, device in (("x.wav", "b"), ("y.wav", "c"))
    ]
    pd.testing.assert_frame_equal(model.predict(tmp_path / "list.CSV"), pd.concat(expected, ignore_index=True))


def test_an_unknown_device_in_a_list_is_named_and_treated_as_unseen(exported, audio, capsys):
    found = sweeps.predict(exported, audio[:3].assign(device="s7"))
    assert "Clips of s7 are treated as from an unseen recorder" in capsys.readouterr().err
    pd.testing.assert_frame_equal(found, sweeps.predict(exported, audio["path"][:3]))


def test_a_kept_model_gives_arrays_what_it_gives_files(exported, audio, tmp_path):
    model = sweeps.load_model(exported, device="b")
    clips = [soundfile.read(path)[0] for path in audio["path"][::40]]
    recordings = np.stack([np.concatenate(clips), np.concatenate(clips[::-1]) / 2])[:, :-5_000].astype(np.float32)
    for number, recording in enumerate(recordings):
        soundfile.write(tmp_path / f"{number}.wav", recording, 22_050, "FLOAT")
    expected = model.predict(tmp_path, probabilities=True).filter(like="probability_")
    np.testing.assert_allclose(model(recordings, 22_050), expected, atol=1e-5)
    np.testing.assert_allclose(model(torch.tensor(recordings[1]), 22_050), expected.iloc[1], atol=1e-5)
    assert np.abs(model(recordings[1], 22_050, device="a") - expected.iloc[1]).max() > 1e-3
    for bad, message in (
        (recordings.T, "channels"),
        (np.ones(9_000, np.int16), "floats"),
        (np.zeros((0, 99)), "shape"),
    ):
        with pytest.raises(sweeps.InputError, match=message):
            model(bad, 22_050)
