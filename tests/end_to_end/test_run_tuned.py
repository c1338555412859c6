"""A study that tunes every cell on every fold, beside an upper bound. Its packs train in this process."""

import html
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from support.workspaces import mlflow_runs, run_packs_here, trainings

import sweeps
from asc.errors import InputError
from sweeps.execution.dispatcher import Dispatcher
from trainables.stages import dispatch

SMALL = {
    "seeds": 2,
    "precision": "fp32",
    "features": {"sample_rate": 16000, "seconds": 1.5, "fft": 512, "hop": 128, "bands": 48},
    "model": {"width": 0.1, "hidden": 16},
    "pretrain": {"lr": 2e-3, "epochs": 3, "batch": 4},
    "adapt": {"epochs": 2, "batch": 4},
    "data": {"holdout": 0.3, "keep_parallel": True},
}
CELLS = [
    {"name": "Nothing"},
    {"name": "CORAL", "adaptation": "CORAL"},
    {"name": "TENT", "adaptation": "TENT"},
    {"name": "Bound", "adaptation": "upper-bound"},
]
SEARCH = {"budget": 2, "batch": 2, "seeds": 1}
TUNED = SMALL | {"name": "tuned", "cells": CELLS, "search": SEARCH, "splits.folds": 3, "grid.data.fold": [1, 2]}
pytestmark = pytest.mark.usefixtures("without_figures", "in_process")


def manifest_of(corpus, path, relabel=lambda clips: clips):
    """Lists a generated corpus without its split."""
    parts = [(file, *file.stem.split("-")) for file in sorted((corpus / "audio").iterdir())]
    rows = [(file, label, device, f"{label}-{town}-{place}") for file, label, town, place, _, device in parts]
    relabel(pd.DataFrame(rows, columns=["path", "label", "device", "group"])).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def tuned(corpus, tmp_path_factory, local_ray, without_figures):
    folder = tmp_path_factory.mktemp("tuned")
    data = manifest_of(corpus, folder / "clips.csv")
    with pytest.MonkeyPatch.context() as patch:
        run_packs_here(patch)
        planned = sweeps.plan(TUNED, data=data, out=folder / "runs")
        return folder / "runs", data, sweeps.run(TUNED, data=data, out=folder / "runs"), planned


def test_the_table_has_each_methods_mean_over_the_folds_with_its_budget_and_its_choices(tuned):
    out, data, results, planned = tuned
    assert planned["remaining"] == len(trainings(out)) == 2 * (1 + 3 * 2 + 2 * (1 + 3))
    target = results.query("domain == 'target'")
    assert sorted(set(target.test_set)) == ["data.fold=1", "data.fold=2"]
    by_seed = target.pivot_table("accuracy", "seed", "adaptation")
    table = pd.read_csv(out / "tuned" / "table.csv", index_col="Method", dtype=str)[:4]
    assert table["Budget"].tolist() == ["–", "2", "2", "2"] and table["Caveats"]["Bound"] == "[oracle]"
    assert table["Target"]["CORAL"].startswith(f"{by_seed.CORAL.mean():.1f} ({by_seed.CORAL.std():.1f})")
    candidates = pd.read_csv(out / "tuned" / "search.csv")
    objectives = set(zip(candidates.cell.str.extract(r"(\w+)")[0], candidates.objective, strict=True))
    assert objectives == {("CORAL", "IM"), ("TENT", "IM"), ("Bound", "oracle")}
    winners = candidates.query("winner and cell.str.startswith('TENT')")
    assert len(winners) == 2 and all(
        f"{rate:g}" in table["Chosen settings"]["TENT"] for rate in winners["adapt.tent_lr"]
    )

    tests = pd.read_csv(out / "tuned" / "tests.csv").set_index(["family", "cell"]).loc["against the baseline"]
    by_fold = target.pivot_table("accuracy", "data.fold", "adaptation")
    differences, ratio = by_fold.TENT - by_fold.none, target.test_per_training_clip.mean()
    t = differences.mean() / np.sqrt((1 / 2 + ratio) * differences.var())
    assert tests.p_splits["TENT [test audio]"] == pytest.approx(2 * stats.t.sf(abs(t), 1))

    assert sweeps.plan(out / "tuned" / "winner.yaml", data=data, out=out)["remaining"] == 0
    assert sweeps.clean(out) == {}
    _, cells = mlflow_runs(out, "cell", "tuned")
    assert sum(run.data.params.get("search.budget") == "2" for run in cells) == 6
    assert len(mlflow_runs(out, "candidate", "tuned")[1]) == 12


def test_by_averages_a_folder_and_its_csv_alike(tuned):
    folder = tuned[0] / "tuned"

    def tests(source, by):
        found = sweeps.compare(source, by=by)["tests"]
        return [(test["cell"], test["against"], test["difference"], test["p"], test["p_splits"]) for test in found]

    assert tests(folder, ()) == tests(folder, "adaptation")
    assert tests(folder / "results.csv", "adaptation") == [pytest.approx(test) for test in tests(folder, ())]
    apart = sweeps.compare(folder, by=["adaptation", "data.fold"])
    assert [cell["test_set"] for cell in apart["cells"]] == ["data.fold=1", "data.fold=2"] * 4
    assert tests(folder / "results.csv", ()) == [pytest.approx(t) for t in tests(folder, "adaptation,data.fold")]
    with pytest.raises(ValueError, match="--by: method is not an axis"):
        sweeps.compare(folder, by="method")


def test_a_method_a_fold_or_budget_trains_only_what_is_new_also_after_a_kill(tuned, tmp_path, monkeypatch):
    out, data = shutil.copytree(tuned[0], tmp_path / "runs"), tuned[1]
    trained, work_on, note = [], dispatch.work_on, Dispatcher.close

    def counting(pack):
        trained.extend(member.key for member in pack.members if pack.spec.kind in ("pretrain", "adapt"))
        return work_on(pack)

    def killed_after_two(dispatcher, trial, error):
        if len(trained) == 2:
            raise KeyboardInterrupt
        note(dispatcher, trial, error)

    monkeypatch.setattr(dispatch, "work_on", counting)
    run_packs_here(monkeypatch)
    study = TUNED | {"cells": [*CELLS, {"name": "MMD", "adaptation": "MMD"}]}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dispatcher, "close", killed_after_two)
        sweeps.run(study, data=data, out=out)
    for changes, new in [({}, 2 * (2 + 2) - 2), ({"grid.data.fold": [1, 2, 3]}, 1 + 4 * 2 + 2 * (1 + 4))]:
        study, before = study | changes, len(trained)
        assert sweeps.plan(study, data=data, out=out)["remaining"] == new
        sweeps.run(study, data=data, out=out)
        assert len(trained) - before == new
    study, before = study | {"search": SEARCH | {"budget": 3}}, len(trained)
    # Each of the 12 searches has a new candidate, which needs the final two seeds as well if it wins.
    assert sweeps.plan(study, data=data, out=out)["remaining"] == 12 * (1 + 2)
    sweeps.run(study, data=data, out=out)
    new_winners = pd.read_csv(out / "tuned" / "search.csv").query("winner and candidate == 3")
    assert len(trained) - before == 12 + 2 * len(new_winners) and len(set(trained)) == len(trained)


def test_only_the_upper_bound_reads_target_labels_and_it_learns_from_them(corpus, tmp_path):
    def shifted(clips):
        moved = (clips.device != "a") & (clips.split == "train")
        return clips.assign(
            label=clips.label.where(~moved, clips.label.map(lambda name: f"scene0{(int(name[-1]) + 1) % 3}"))
        )

    def with_split(clips):
        return clips.assign(split=np.where(clips.group.str.contains("town2"), "test", "train"))

    study = SMALL | {"seeds": 1, "normalization": "MVN", "setting": "dependent", "data.holdout": 0.1}
    study |= {"data": {"keep_parallel": True}, "adapt": {"epochs": 12, "batch": 4, "lr": 1e-3}}
    study |= {"grid.adaptation": ["none", "control", "upper-bound"]}
    scores, sizes = [], []
    for name, relabel in (("true", with_split), ("shifted", lambda clips: shifted(with_split(clips)))):
        results = sweeps.run(study, data=manifest_of(corpus, tmp_path / f"{name}.csv", relabel), out=tmp_path / "runs")
        scores.append(results.query("domain == 'target'").set_index("adaptation").accuracy)
        sizes.append(len(trainings(tmp_path / "runs")))
        if name == "true":
            closed = [cell["gap_closed"] for cell in sweeps.compare(tmp_path / "runs" / "study")["cells"]]
    assert sizes == [3, 4] and scores[1]["upper-bound"] < scores[0]["upper-bound"] - 20
    assert closed == pytest.approx(
        list((scores[0] - scores[0]["none"]) / (scores[0]["upper-bound"] - scores[0]["none"]))
    )
    with_labels = [
        json.loads(path.read_text())["target_labels"] for path in tmp_path.glob("runs/store/datasets/*/training.json")
    ]
    assert sum(map(bool, with_labels)) == 2 < len(with_labels)


def test_targets_and_corpora_get_columns_of_their_own_and_two_studies_need_the_same_test_clips(corpus, tmp_path):
    out, methods = tmp_path / "runs", {"grid.adaptation": ["none", "AdaBN"], "adapt": {"batch": 4}}
    study = SMALL | methods | {"name": "both", "grid.data.targets": [["b"], ["c"]]}
    sweeps.run(study, data=corpus, out=out)
    table = pd.read_csv(out / "both" / "table.csv")[:-1].dropna(how="all")
    assert (
        len(table) == 2
        and [name[-14:] for name in table.columns[4:]] == ["data.targets=b"] * 2 + ["data.targets=c"] * 2
    )
    tests = pd.read_csv(out / "both" / "tests.csv").query("family != 'effect of each axis'")
    assert (tests.cell.str.extract("targets=(.)") == tests.against.str.extract("targets=(.)")).all(axis=None)

    for name, adaptation, target in (("old", "none", "b"), ("new", "AdaBN", "b"), ("other", "AdaBN", "c")):
        narrowed = {
            "name": name,
            "adaptation": adaptation,
            "data.targets": target,
            "adapt": {"batch": 4} if name != "old" else {},
        }
        sweeps.run(SMALL | narrowed, data=corpus, out=out)
    (test,) = sweeps.compare(out / "old", out / "new")["tests"]
    assert test["difference"] == pytest.approx(tests.difference.iloc[0])
    with pytest.raises(InputError, match="other test clips in the two studies"):
        sweeps.compare(out / "new", out / "other")
    with pytest.raises(ValueError, match="no cell in common"):
        sweeps.compare(out / "old", out / "other")

    corpora = {"name": "corpora", "grid.data.corpus": [corpus, manifest_of(corpus, tmp_path / "clips.csv")]}
    assert sweeps.run(SMALL | methods | corpora, out=out).test_set.nunique() == 2
    with pytest.raises(InputError, match="--data would have no effect"):
        sweeps.run(SMALL | methods | corpora, data=corpus, out=out)


def test_a_winner_meets_the_reference_over_the_devices_that_are_left_out_in_turn(corpus, tmp_path):
    study = SMALL | {"adaptation": "CORAL", "search": SEARCH, "splits.leave_out": "device"}
    results = sweeps.run(study, data=corpus, out=tmp_path).query("domain == 'target'")
    assert sorted(set(results["data.left_out_device"])) == ["a", "b", "c"]
    (test,) = sweeps.compare(tmp_path / "study")["tests"]
    means = results.groupby("search").accuracy.mean()
    assert (test["cell"], test["against"], test["p_splits"]) == ("Winner", "Reference", None)
    assert test["difference"] == pytest.approx(means["winner"] - means["reference"])


def rerun_as_the_report_says(folder, elsewhere):
    """Plans the page's own study with the page's own command, in a folder that holds nothing else."""
    page = html.unescape((folder / "report.html").read_text())
    (elsewhere / "resolved.yaml").write_text(re.search(r'<pre id="resolved">(.*?)</pre>', page, re.S)[1])
    command = re.search(r"<dt>Command</dt><dd>(.*?)</dd>", page)[1]
    command = command.replace("scenesweep run", f"{sys.executable} -m sweeps plan --json")
    return json.loads(subprocess.check_output(command, shell=True, cwd=elsewhere))


def test_the_study_that_the_report_gives_has_nothing_left_to_train(tuned, tmp_path):
    planned = rerun_as_the_report_says(tuned[0] / "tuned", tmp_path)
    assert (planned["remaining"], planned["trainings"]) == (0, len(trainings(tuned[0])))
    assert "for the search" in (tuned[0] / "tuned" / "report.html").read_text()
    _, candidates = mlflow_runs(tuned[0], "candidate", "tuned")
    assert sum(run.data.tags["winner"] == "true" and "validation_score" in run.data.metrics for run in candidates) == 6


def test_that_study_has_its_overrides_its_own_code_and_no_part_that_they_made_idle(corpus, tmp_path):
    (home := tmp_path / "my lab").mkdir()
    shutil.copy(Path(__file__).parents[2] / "docs" / "examples" / "device_means.py", home / "mine.py")
    study = SMALL | {"grid": {"adaptation": ["CORAL", "mine:DeviceMeans"], "adapt.weight": [1, 2]}}
    (home / "study.yaml").write_text(yaml.safe_dump(study))
    sweeps.run(
        home / "study.yaml", data=corpus, out=tmp_path / "runs", seeds=[5], overrides=["adaptation=mine:DeviceMeans"]
    )
    planned = rerun_as_the_report_says(tmp_path / "runs" / "study", tmp_path)
    assert (planned["remaining"], planned["trainings"]) == (0, 2)
