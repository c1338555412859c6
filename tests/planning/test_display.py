"""What a run and `status` show while they wait, and tables in a terminal."""

import contextlib
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text

import sweeps
from analysis.tables.table import Table
from sweeps.config.grid import load_study
from sweeps.execution.backlog import Backlog
from sweeps.graph import build_graph, unchecked_keys
from sweeps.printing.tables import show_table
from sweeps.progress import Display
from sweeps.records.study import StudyRecord
from sweeps.workspace import Workspace
from trainables.store.folders import Store

GRAPH = build_graph(
    load_study("table1", 2, ["grid={normalization: [MVN]}", "pretrain.epochs=400"]), unchecked_keys, "fp32"
)
RECORD = StudyRecord.of(GRAPH, unchecked_keys, "fp32", None)


def watch_a_long_run(folder):
    backlog = Backlog(GRAPH.stages(), Store(folder))
    backlog.labels |= RECORD.labels
    pack = backlog.take({"pretrain": 2}, 1)
    with Display().stages() as show:
        for epoch in range(1, 201):
            backlog.advance(pack, {stage.key: epoch for stage in pack}, 1.0)
            latest = {"epoch": epoch, "train_loss": 100 / epoch, "validation_loss": 9.0}
            backlog.note_metrics({stage.key: latest | {"validation_accuracy": 60 + stage.seed} for stage in pack})
            show(backlog.snapshot(1))
    return backlog


def test_a_log_gets_a_line_only_when_the_run_has_come_further(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sweeps.progress.LINE_SECONDS", 0)
    backlog = watch_a_long_run(tmp_path)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 11 and lines[-1].endswith("pretrain MVN: epoch 200/400, loss 0.5, validation 60.5%")
    assert backlog.tallies()["pretrain"].partly_done == 1


def test_a_terminal_shows_the_epoch_the_loss_and_the_validation_score(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    watch_a_long_run(tmp_path)
    assert re.search(r"pretrain MVN +2 +200/400 +0.5 +60.5%", re.sub(r"\x1b\[[\d;?]*\w", "", capsys.readouterr().err))


def test_status_shows_what_is_running(tmp_path, capsys):
    workspace = Workspace.at(tmp_path)
    with workspace.held("table1", print):
        RECORD.save(workspace.study("table1"), print)
        lines = '{"epoch": 1, "validation_accuracy": 55}\n{"epoch": 2, "critic_loss": -0.25}\n{"epoch": 3, "cri'
        (workspace.store.open_draft(next(RECORD.keys)) / "history.jsonl").write_text(lines)
        (running,) = sweeps.status(tmp_path, show=True)["trainings"]
    assert (running["epoch"], running["epochs"], running["validation"]) == (2, 400, 55)
    assert re.search(r"pretrain MVN +\| +1 \| +2/400 \| +critic -0.25 \| +55.0%", capsys.readouterr().out)


@given(st.integers(40, 160), st.integers(1, 12), st.integers(1, 60))
def test_a_table_fits_any_window_and_loses_no_number(window, columns, label_length):
    rows = [
        ["[a]_" + "x" * label_length, "MVN", *(f"{row}{column:02}.5 (1.25)" for column in range(columns))]
        for row in (1, 2)
    ]
    table = Table(["Method", "Inference", *(f"Target, {number}" for number in range(columns))], rows, "A caption.", 2)
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
        for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": str(window)}.items():
            patch.setenv(name, value)
        show_table(table)
    text = Text.from_ansi(output.getvalue()).plain
    assert max(map(len, text.splitlines())) <= window and "\\" not in text and "|" not in text
    assert all(text.count(number) == 1 for row in rows for number in row[2:])
