"""A split is the same wherever its files lie, can be written down, and says what is wrong with it."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from support.processes import scenesweep
from support.workspaces import mlflow_runs, trainings

import sweeps
from asc.data.formats.dcase import read_dcase
from asc.data.health import Health
from asc.data.splits.protocol import split_corpus
from asc.data.synthetic import SCENE_LIST, generate_scenes
from asc.settings import DataSettings, SyntheticSettings
from sweeps.config.grid import load_study
from sweeps.data.audit import data_warnings, leaked_clips
from sweeps.data.datasets import Corpora, Datasets
from sweeps.graph import build_graph
from sweeps.progress import Display
from sweeps.workspace import Workspace

pytestmark = pytest.mark.usefixtures("in_process", "without_figures")
FEATURES = "features={sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}"
HALF_CLIPS = "features={seconds: 0.75, hop: 64}"
SCENES = ["recipe=semi-supervised", "finetune.from_scratch=true", "features.window_length=512"]
ONE_CELL = ["grid={normalization: [none]}", "pretrain.epochs=1"]


def manifest(corpus, path, prefix="", with_split=False):
    read = read_dcase(corpus)
    rows = [
        [f"{prefix}{clip.path}", clip.label, clip.device, clip.group, *[side] * with_split]
        for side in ("train", "test")
        for clip in getattr(read, side)
    ]
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["path", "label", "device", "group", *["split"] * with_split], *rows])
    return path


def stages_and_marks(data, tmp_path, settings):
    """Equal keys are equal results: they hash each clip's content, label and place in the order."""
    grid = "grid={model.width: [0.5]}" if SCENES[0] in settings else "grid={normalization: [SC], selection: [oracle]}"
    (tmp_path / "study.yaml").write_text("seeds: 1\n" + "adaptation: ADA\n" * (SCENES[0] not in settings))
    study, workspace = load_study(tmp_path / "study.yaml", 1, [FEATURES, grid, *settings]), Workspace.at(tmp_path / "w")
    datasets = Datasets(study, Corpora(data), workspace, Display(quiet=True))
    graph = build_graph(study, datasets.keys_of, "fp32")
    return list(graph.templates), [cell.caveats for cell in graph.design.cells]


@pytest.mark.parametrize("settings", [[], SCENES, [*SCENES, "data.split=random"]])
def test_a_drawn_split_does_not_depend_on_where_the_manifest_or_the_audio_lies(own_corpus, tmp_path, settings):
    settings = [*settings, "semi_supervised=none"] if settings else []
    expected = stages_and_marks(manifest(own_corpus, own_corpus / "clips.csv"), tmp_path, settings)
    # A folder that is named like a device must not count either.
    moved = shutil.copytree(own_corpus, tmp_path / "b" / "corpus")
    for path in (
        manifest(own_corpus, tmp_path / "lists" / "absolute.csv", f"{own_corpus}/"),
        manifest(own_corpus, own_corpus / "audio" / "inside.csv", "../"),
        manifest(moved, tmp_path / "above.csv", "b/corpus/"),
    ):
        assert stages_and_marks(path, tmp_path, settings) == expected


@pytest.fixture(scope="module")
def scene_list(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    generate_scenes(folder, SyntheticSettings(classes=3, scene_clips=30))
    (folder / SCENE_LIST).write_text((folder / SCENE_LIST).read_text().replace(",place00,", ",=1+1,"))
    return folder / SCENE_LIST


def test_a_cas_split_does_not_depend_on_the_folders_of_its_audio(scene_list, tmp_path):
    moved = shutil.copytree(scene_list.parent, tmp_path / "moved")
    (moved / "part 2").mkdir()
    for path in sorted(moved.glob("scenes/*"))[::3]:
        path.rename(moved / "part 2" / path.name)
    assert stages_and_marks(moved / SCENE_LIST, tmp_path, SCENES) == stages_and_marks(scene_list, tmp_path, SCENES)


@pytest.mark.parametrize(
    ("layout", "drawing", "kept"),
    [
        ("dcase", [], []),
        ("dcase", ["data={keep_parallel: true, split_seed: 3, holdout: 0.3}"], []),
        ("dcase", ["data={holdout_by: group, targets: [c]}"], [HALF_CLIPS]),
        ("manifest", ["data.test_share=0.3"], [HALF_CLIPS]),
        ("manifest", ["data.split=random"], [*SCENES, "semi_supervised=none", HALF_CLIPS]),
        ("cas", ["data.split_seed=2"], SCENES),
        ("cas", ["data.split=random"], SCENES),
    ],
)
def test_a_written_split_gives_the_same_stages_and_marks(layout, drawing, kept, own_corpus, scene_list, tmp_path):
    data = {"dcase": own_corpus, "manifest": manifest(own_corpus, own_corpus / "clips.csv"), "cas": scene_list}[layout]
    written = tmp_path / "split.csv"
    report = sweeps.check_data(data, overrides=[FEATURES, *kept, *drawing], write=written)
    rows = pd.read_csv(written, dtype=str, keep_default_na=False)
    assert list(rows.columns[:5]) == ["path", "label", "device", "split", "group"]
    assert rows["split"].value_counts().to_dict() == {side: sum(own.values()) for side, own in report["splits"].items()}
    if SCENES[0] not in kept:
        assert set(rows.query("split == 'train' and device != 'a'")["label"]) == {""}
    assert "=1+1" not in set(rows["label"])
    expected = stages_and_marks(data, tmp_path, [*kept, *drawing])
    assert ("leaking split" in expected[1][0]) == ("data.split=random" in drawing)
    assert stages_and_marks(written, tmp_path, kept) == expected
    rows.sort_values("path").to_csv(written, sep=";", index=False)
    assert stages_and_marks(written, tmp_path, kept) == expected
    with pytest.raises(sweeps.InputError, match=r"lists clips of (1.5|0.75) s, but features.seconds is 2"):
        stages_and_marks(written, tmp_path, [*kept, "features.seconds=2"])


def test_a_study_on_its_written_split_has_the_same_results(tiny, corpus, tmp_path):
    scenesweep("data", "check", corpus, "--set", FEATURES, "--write", tmp_path / "split.csv")
    results = [
        sweeps.run(tiny, data=data, out=tmp_path / out, seeds=1, overrides=["grid={adaptation: [CADA]}"])
        for data, out in ((corpus, "first"), (tmp_path / "split.csv", "second"))
    ]
    pd.testing.assert_frame_equal(*results)
    first, second = (
        [stage["weights"] for _, stage in sorted(trainings(tmp_path / out).items())] for out in ("first", "second")
    )
    assert first == second


def test_what_data_check_warns_of_reaches_a_runs_outputs_and_a_leak_marks_the_cells(tiny, own_corpus, tmp_path, capsys):
    data = manifest(own_corpus, own_corpus / "clips.csv", with_split=True)
    rows = pd.read_csv(data).drop(columns="group")
    # One of the source's two test towns now trains, and the targets' test clips there are parallel to it.
    rows.loc[rows["path"].str.contains(r"town2-\d+-[01]-a"), "split"] = "train"
    rows.to_csv(data, index=False)
    soundfile.write(own_corpus / rows["path"][0], np.zeros(24_000), 16_000)
    warnings = sweeps.check_data(data, overrides=[FEATURES])["warnings"]
    assert warnings[0] == f"silent: {rows['path'][0]}" and warnings[1].startswith("12 of 30 test clips have")

    for _ in ("the first run", "a run that trains nothing"):
        capsys.readouterr()
        results = sweeps.run(tiny, data=data, out=tmp_path / "runs", seeds=1, overrides=ONE_CELL)
        said = capsys.readouterr().err
        assert all(f"Warning: {warning}" in said for warning in warnings)
    assert set(results["cell"]) == {"No treatment [leaking split]"}
    for name in ("report.html", "table.csv", "table.tex"):
        text = (tmp_path / "runs" / "tiny" / name).read_text()
        assert "leaking split" in text and "silent: audio/" in text and "12 of 30 test clips" in text
    assert mlflow_runs(tmp_path / "runs", "cell")[1][0].data.tags["caveats"] == "leaking split"


def test_the_papers_validation_clips_share_locations_and_whole_groups_do_not(public_data):
    corpus = read_dcase(public_data / "lists" / "tau2020-mobile")
    paper, whole = (split_corpus(corpus, DataSettings(holdout_by=by)) for by in ("segment", "group"))
    (warning,) = data_warnings(paper, "devices", {"any": Health(10)}, 10)
    assert "of 703 source validation clips share a location" in warning and not leaked_clips(paper)
    assert data_warnings(whole, "devices", {"any": Health(10)}, 10) == []
    for device, held in whole.validation.items():
        assert held and not {clip.group for clip in held} & {clip.group for clip in whole.train[device]}


def test_a_search_over_the_clip_length_is_refused_if_that_changes_the_split(own_corpus, tmp_path):
    # A short recording is one clip at either length, so its weight in the draw changes.
    for path in own_corpus.glob("audio/*-town[01]-*"):
        soundfile.write(path, soundfile.read(path)[0][:8_000], 16_000)
    study = tmp_path / "search.yaml"
    study.write_text("features: {sample_rate: 16000, fft: 512, hop: 32, bands: 48, seconds: 1.5}")
    search = ["search.space.features.seconds.choice=[0.5, 1.5]"]
    with pytest.raises(sweeps.InputError, match="scored on different recordings"):
        sweeps.plan(study, data=manifest(own_corpus, own_corpus / "clips.csv"), out=tmp_path, overrides=search)
    assert sweeps.plan(study, data=own_corpus, out=tmp_path, overrides=search)["candidates"] == 20
