"""scenesweep replaces, moves or deletes only what it wrote."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.processes import scenesweep
from support.workspaces import mlflow_runs

import sweeps
from analysis.report.filenames import REPORT_FILES
from sweeps.ownership import OutputFolder

pytestmark = pytest.mark.usefixtures("in_process", "without_figures")
ONE_CELL = ["grid={normalization: [none]}", "pretrain.epochs=1"]
FOREIGN = b'{"format": "of another tool"}'
SECTIONS = ("stages", "features", "datasets", "corpora", "code", "imported", "checkpoints", "failures", "drafts")
OUTPUTS = [*REPORT_FILES, ".scenesweep.json", "figures", "predictions/1-all.csv", "edited", "edited/1/table.tex"]
NAMES = [
    *("workspace.json", "store", "store/driver.txt", "store/driver.lock", "mlartifacts/tiny/notes.txt"),
    *("mlflow.db", "mlflow.db-wal", "mlflow.db-backup", "tiny", "tiny/study.json", "tiny/search.json"),
    *("tiny/revisions/1/table.tex", "tiny/revisions/1/study.json", "other/study.json"),
    *(f"store/{section}/{name}" for section in SECTIONS for name in ("best.pt", "paper.20240101/notes.txt")),
    *(f"{folder}/{name}" for folder in ("tiny", "paper") for name in OUTPUTS),
    *("model", "demo.yaml", "split.csv"),
]


def plant(root, names):
    """Returns the files that it could plant: a name may be taken, or lie below a planted file."""
    planted = []
    for path in (root / name for name in names):
        with suppress(FileExistsError, NotADirectoryError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(FOREIGN)
            planted.append(path)
    return planted


@pytest.fixture
def run(tiny, corpus):
    return lambda out, *more: sweeps.run(tiny, data=corpus, out=out, seeds=1, overrides=[*ONE_CELL, *more])


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    path = tmp_path_factory.mktemp("scores") / "scores.csv"
    path.write_text("method,seed,accuracy\nx,0,50\nx,1,52\ny,0,61\ny,1,60\n")
    return path


@pytest.fixture
def finished(run, tmp_path_factory):
    """A workspace with one finished study. It is made once, and copied by whoever changes it."""
    out = tmp_path_factory.getbasetemp() / "finished"
    if not out.exists():
        run(out)
    return out


def test_no_command_changes_a_foreign_file_at_any_name(run, finished, scores, corpus):
    commands = [
        lambda root: run(root, "pretrain.lr=1e-3"),
        sweeps.status,
        lambda root: sweeps.report(root / "tiny"),
        lambda root: sweeps.report(root / "tiny", to=root / "paper"),
        lambda root: sweeps.report(scores, to=root / "paper"),
        lambda root: sweeps.export(root / "tiny", root / "model"),
        lambda root: sweeps.init("demo", root / "demo.yaml"),
        lambda root: sweeps.check_data(corpus, quick=True, write=root / "split.csv"),
        lambda root: sweeps.clean(root, remove=True),
    ]

    def check(names, in_a_workspace):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            if in_a_workspace:
                shutil.copytree(finished, root, dirs_exist_ok=True)
                # Beside the workspace's own database and lock, these are SQLite's and the driver's.
                names = [name for name in names if name not in ("mlflow.db-wal", "store/driver.lock")]
            planted = plant(root, names)
            for command in commands:
                with suppress(sweeps.InputError):
                    command(root)
                assert [path for path in planted if not path.is_file() or path.read_bytes() != FOREIGN] == []

    for in_a_workspace in (False, True):
        check(NAMES, in_a_workspace)
        check(NAMES[::-1], in_a_workspace)
    # With all names taken a command stops at the first, so few are taken here.
    settings(max_examples=12)(given(st.lists(st.sampled_from(NAMES), min_size=2, max_size=8), st.booleans())(check))()


@pytest.mark.parametrize(
    "name",
    [
        *("workspace.json", "store/datasets/field-2024/1.wav", "store/driver.txt", "store/driver.lock"),
        *("mlflow.db", "mlflow.db-wal", "tiny", "tiny/study.json", "tiny/search.json", "tiny/.scenesweep.json"),
        *("tiny/results.csv", "tiny/figures", "tiny/figures/confusion.pdf", "tiny/predictions/1-all.csv"),
    ],
)
def test_a_run_that_needs_a_foreign_files_name_is_refused_before_any_work(name, run, tmp_path):
    (planted,) = plant(tmp_path, [name])
    with pytest.raises(sweeps.InputError, match=f"(?s)did not write.*{name.partition('/')[0]}"):
        run(tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [planted] and planted.read_bytes() == FOREIGN


def test_foreign_files_in_a_workspace_stop_nothing_and_stay(run, finished, tmp_path, capsys):
    out = shutil.copytree(finished, tmp_path / "runs")
    (out / "mlflow.db").unlink()
    names = [name for name in NAMES if name.startswith("store/") and "driver" not in name]
    planted = plant(
        out, [*names, "mlflow.db-backup", "tiny/figures/mine.pdf", "tiny/revisions/1/a", "other/study.json"]
    )
    run(out, "pretrain.lr=1e-3")
    assert f"earlier outputs were moved to {out / 'tiny/revisions/2'}" in capsys.readouterr().err
    assert list(sweeps.status(out)["studies"]) == ["tiny"] and sweeps.clean(out) == {}
    shutil.rmtree(out / "tiny/revisions/2")
    assert {name: found["entries"] for name, found in sweeps.clean(out, remove=True).items()} == {"stages": 2}
    assert len(planted) == len(names) + 4 and all(path.read_bytes() == FOREIGN for path in planted)


def test_a_report_keeps_a_papers_files_and_the_edits_to_its_own(scores, tmp_path):
    planted = plant(tmp_path, ["workspace.json", "paper/figure2.pdf", "paper/figures/confusion.pdf", "paper/table.tex"])
    report, table = ("report", scores, "--to", tmp_path / "paper"), tmp_path / "paper/table.tex"
    assert str(table) in scenesweep(*report, status=2).stderr
    assert all(path.read_bytes() == FOREIGN for path in planted) and not (tmp_path / "paper/table.md").exists()
    table.unlink()
    sweeps.report(scores, to=tmp_path / "paper")
    written = table.read_text()
    table.write_text(f"{written}% an edit")
    assert "edited/1: table.tex." in scenesweep(*report).stderr
    assert table.read_text() == written and (tmp_path / "paper/edited/1/table.tex").read_text().endswith("an edit")
    assert all(path.read_bytes() == FOREIGN for path in planted[:3])


def test_a_folder_without_its_list_is_written_again_and_loses_nothing(scores, tmp_path):
    sweeps.report(scores, to=tmp_path)
    (tmp_path / ".scenesweep.json").unlink()
    (figure,) = plant(tmp_path, ["figure2.pdf"])
    (tmp_path / "table.tex").write_text("edited")
    sweeps.report(scores, to=tmp_path)
    assert [path.read_text() for path in (tmp_path / "edited/1").iterdir()] == ["edited"] and figure.exists()

    plant(tmp_path, ["paper/table.tex"])
    shutil.copy(tmp_path / "report.html", tmp_path / "paper")
    with pytest.raises(sweeps.InputError, match=r"paper/table\.tex"):
        sweeps.report(scores, to=tmp_path / "paper")


def test_an_outdated_figure_goes_and_a_kill_while_writing_is_no_edit(tmp_path, monkeypatch):
    OutputFolder(tmp_path, print).write({"table.md": "first", "figure2.pdf": "old"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        save = OutputFolder.save
        patch.setattr(OutputFolder, "save", lambda folder: (save(folder), signal_interrupt()))
        OutputFolder(tmp_path, print).write({"table.md": "second"})
    OutputFolder(tmp_path, print).write({"table.md": "third"}, outdated=["figure2.pdf"])
    assert sorted(path.name for path in tmp_path.iterdir()) == [".scenesweep.json", "table.md"]


def signal_interrupt():
    raise KeyboardInterrupt


def test_a_moved_workspace_leaves_other_experiments_artifacts_where_they_are(run, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "runs")
    client, _ = mlflow_runs(out, "summary")
    theirs = client.create_run(client.create_experiment("theirs", "file:///elsewhere/mlartifacts/theirs")).info
    with closing(sqlite3.connect(out / "mlflow.db")) as database:
        database.execute("PRAGMA application_id = 0")
    run(out)
    client, (summary,) = mlflow_runs(out, "summary")
    assert summary.info.artifact_uri.startswith(out.as_uri())
    assert client.get_run(theirs.run_id).info.artifact_uri == theirs.artifact_uri


def test_a_study_named_default_keeps_its_artifacts_in_the_workspace(run, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(shutil.copytree(finished, tmp_path / "runs"), "name=Default")
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert len(list(tmp_path.glob("runs/mlartifacts/Default*/*/artifacts/report.html"))) == 1


def test_clean_follows_links_and_stops_at_one_that_dangles(finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "runs")
    (out / "tiny").rename(tmp_path / "elsewhere")
    (out / "old").mkdir()
    (out / "old" / "tiny").symlink_to(tmp_path / "elsewhere")
    (out / "old" / "loop").symlink_to(out)
    assert sweeps.clean(out, remove=True) == {}
    assert sweeps.export(out / "old" / "tiny", tmp_path / "model").seeds == [0]
    (tmp_path / "elsewhere").rename(tmp_path / "unmounted")
    with pytest.raises(sweeps.InputError, match="old/tiny is a link to"):
        sweeps.clean(out, remove=True)
    assert len(list(out.glob("store/stages/*"))) == 2


@pytest.mark.parametrize("marker", [b"{}", b"[1]", b"\xff not JSON", b'{"format": 7}', FOREIGN])
def test_another_tools_workspace_file_above_is_no_workspace(marker, finished, tmp_path):
    (tmp_path / "workspace.json").write_bytes(marker)
    copied = shutil.copytree(finished / "tiny", tmp_path / "copied")
    assert sweeps.compare(copied)["cells"][0]["mean"] == sweeps.compare(finished / "tiny")["cells"][0]["mean"]


def test_outputs_whose_record_is_gone_are_kept_as_a_revision(run, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "runs")
    (out / "tiny" / "study.json").unlink()
    run(out)
    assert (out / "tiny/revisions/1/results.csv").read_bytes() == (finished / "tiny/results.csv").read_bytes()
