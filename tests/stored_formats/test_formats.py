"""What earlier releases stored must keep opening. The folder `N` holds what they wrote in format N.

Its workspaces lack only the generated audio, its log-mels and MLflow's files, which are all made again on demand.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sweeps
from asc.digest import digest
from sweeps.config.grid import load_study
from sweeps.graph import DataKeys, build_graph
from sweeps.records.study import StudyRecord

FORMAT_1 = Path(__file__).parent / "1"


def predicted(model, folder, **options):
    soundfile.write(folder / "noise.wav", 0.01 * np.random.RandomState(0).standard_normal(24000), 16000)
    ((_, label, probability),) = sweeps.predict(model, folder / "noise.wav", **options).values
    return label, probability


def assert_holds(written, stored):
    """A table may have gained columns."""
    expected = pd.read_csv(stored, dtype=str)
    pd.testing.assert_frame_equal(pd.read_csv(written, dtype=str)[expected.columns], expected)


def test_a_format_1_workspace_and_model_open(tmp_path, without_figures):
    out = shutil.copytree(FORMAT_1 / "workspace", tmp_path / "runs")
    assert sweeps.status(out)["studies"]["tiny"]["evaluate"]["done"] == 4
    assert sweeps.clean(out) == {}
    # Another identity would start a revision, and put every run into MLflow again.
    assert StudyRecord.load(out / "tiny").identity == "07f2afa70171ce2717ba1fbd"
    stored = FORMAT_1 / "workspace" / "tiny" / "results.csv"
    assert_holds(sweeps.report(out / "tiny") / "results.csv", stored)
    assert (out / "tiny" / "edited" / "1" / "results.csv").read_bytes() == stored.read_bytes()

    sweeps.export(out / "tiny", tmp_path / "model", cell="MVN-CADA, dependent")
    for model in (FORMAT_1 / "model", tmp_path / "model"):
        assert predicted(model, tmp_path, device="b") == ("scene00", pytest.approx(0.498717, abs=1e-4))


@pytest.mark.parametrize(
    ("cell", "label", "probability"),
    [
        ("Reference, model.name=cp-resnet, pseudo_labelled", "place00", 0.508279),
        ("Winner, model.name=se-trans, pseudo_labelled", "place00", 0.985097),
    ],
)
def test_a_format_1_search_and_its_networks_open(tmp_path, without_figures, cell, label, probability):
    out = shutil.copytree(FORMAT_1 / "searched", tmp_path / "runs")
    assert sweeps.status(out)["studies"]["tuned"]["validate"]["done"] == 1 and sweeps.clean(out) == {}
    sweeps.report(out / "tuned", to=tmp_path / "report")
    for name in ("results.csv", "search.csv"):
        assert_holds(tmp_path / "report" / name, out / "tuned" / name)
    sweeps.export(out / "tuned", tmp_path / "model", cell=cell)
    assert predicted(tmp_path / "model", tmp_path) == (label, pytest.approx(probability, abs=1e-4))


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ("table1", "3cb1fe9bae33503e04057baa"),
        ("baselines", "8ad4c05c3e6d9b842174b91b"),
        ("semi-supervised", "a1a162d18d0ab01bb3df6eb6"),
    ],
)
def test_the_keys_of_the_bundled_studies_stay(study, expected):
    """If they change, every user retrains. That is right only when a stage's numbers change."""
    keys = DataKeys(dataset="d", source="s", target="t", test="e")
    graph = build_graph(load_study(study, 1), lambda request: keys, "fp32")
    cells = zip(graph.design.cells, graph.chains, strict=True)
    chains = [chain for cell, chain in cells if not {"control", "labelled_only"} & set(cell.axes.values())]
    assert digest(sorted({template.key(0) for chain in chains for template in chain})) == expected
