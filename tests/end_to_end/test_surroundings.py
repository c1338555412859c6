"""The installed command and the Python API, among a user's own folders, modules and environment variables."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

import sweeps
from sweeps.cli.app import app
from sweeps.shadowing import PACKAGES

COMMAND = Path(sys.executable).with_name("scenesweep")
ONE_CHAIN = ["--seeds", "2", "--set", "grid={adaptation: [none, ADA]}"]
NEVER_IMPORTED = "raise SystemExit('a module of the working folder was imported')"


def run_in(folder, *arguments, **variables):
    return subprocess.run(
        arguments, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=400
    )


@pytest.fixture(scope="module")
def crowded_run(tiny, corpus, tmp_path_factory):
    """A run whose proxy, tracking server and cluster, by the environment, are all one socket that notes its callers."""
    folder, calls = tmp_path_factory.mktemp("crowded"), []
    for name in ("asc", "analysis"):
        (folder / name).mkdir()
    for name in ("trainables.py", "sweeps.py", "analysis/__init__.py", "torch.py", "statistics.py"):
        (folder / name).write_text(NEVER_IMPORTED)

    def listen():
        with suppress(OSError):
            while True:
                with server.accept()[0] as caller:
                    calls.append(caller.recv(100))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=listen, daemon=True).start()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        names = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "MLFLOW_TRACKING_URI")
        variables = dict.fromkeys(names, f"http://someone:hunter2@{address}") | {"RAY_ADDRESS": address, "no_proxy": ""}
        process = run_in(folder, COMMAND, "run", tiny, "--data", corpus, *ONE_CHAIN, **variables)
        server.shutdown(socket.SHUT_RDWR)
    return folder, process, calls


def test_the_command_and_its_workers_import_nothing_from_the_working_folder(crowded_run):
    folder, process, _ = crowded_run
    assert process.returncode == 0, process.stderr
    assert (folder / "runs" / "tiny" / "report.html").exists() and (folder / "runs" / "tiny" / "figure2.pdf").exists()


def test_a_local_run_calls_no_proxy_and_names_the_variables_that_it_does_not_use(crowded_run):
    _, process, calls = crowded_run
    assert calls == []
    warnings = [line for line in process.stderr.splitlines() if line.startswith("Warning")]
    for variable, option in (("MLFLOW_TRACKING_URI", "--tracking-uri"), ("RAY_ADDRESS", "--address")):
        assert sum(f"{variable} is set" in line and option in line for line in warnings) == 1
    assert "hunter2" not in process.stderr and "MLflow" not in "".join(warnings)


def test_the_command_prints_utf8_in_an_ascii_locale(tmp_path):
    process = run_in(tmp_path, COMMAND, "plan", "table1", LC_ALL="C", PYTHONUTF8="0")
    assert process.returncode == 0 and "× 20 seeds" in process.stdout, process.stderr


def test_plain_folders_with_the_names_of_our_packages_are_harmless(tmp_path):
    for name in PACKAGES:
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes.py").write_text(NEVER_IMPORTED)
    code = "import sweeps, analysis.report.page, trainables.pack; print(sweeps.plan('demo')['cells'])"
    assert run_in(tmp_path, sys.executable, "-c", code).stdout == "45\n"


@pytest.mark.parametrize("file", ["trainables.py", "asc.py", "analysis/__init__.py"])
def test_a_module_that_hides_one_of_ours_is_named_in_one_sentence(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(NEVER_IMPORTED)
    found = tmp_path / Path(file).parts[0]
    sentence = f"{found} hides scenesweep's own package `{found.stem}` from Python, so give it another name.\n"
    assert run_in(tmp_path, sys.executable, "-c", "from sweeps import run").stderr.endswith(f"ImportError: {sentence}")
    process = run_in(tmp_path, COMMAND, "plan", "demo", PYTHONPATH=str(tmp_path))
    assert (process.returncode, process.stderr) == (2, f"Error: {sentence}")


@pytest.mark.slow
def test_a_module_that_would_hide_ours_only_from_the_workers_is_named_too(tmp_path):
    (tmp_path / "trainables.py").write_text(NEVER_IMPORTED)
    code = "import sys, sweeps; sys.path.append('.'); sweeps.local_ray().__enter__()"
    assert f"InputError: {tmp_path}/trainables.py hides" in run_in(tmp_path, sys.executable, "-P", "-c", code).stderr


def test_the_processes_that_extract_features_import_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "signal.py").write_text(NEVER_IMPORTED)
    code = "from asc.parallel import *; print(sum(map_clips(abs, [-1] * 10_000, '', no_progress, portable=True)))"
    assert run_in(tmp_path, sys.executable, "-P", "-c", code).stdout == "10000\n"


def command_names(group, before=()):
    for command in group.registered_commands:
        yield [*before, command.callback.__name__]
    for inner in group.registered_groups:
        yield from command_names(inner.typer_instance, [*before, inner.name])


@pytest.mark.parametrize("words", list(command_names(app)), ids=" ".join)
def test_each_command_prints_its_help(words):
    result = CliRunner().invoke(app, [*words, "--help"])
    assert result.exit_code == 0 and f"{' '.join(words)} [OPTIONS]" in result.output


def test_a_missing_argument_is_named():
    result = CliRunner().invoke(app, ["run"])
    assert result.exit_code == 2 and "Missing argument" in result.output


def test_a_run_says_that_a_node_never_joined(tiny, corpus, tmp_path, in_process, without_figures, monkeypatch, capsys):
    monkeypatch.setattr("sweeps.execution.readiness.JOIN_SECONDS", 1)
    options = {"data": corpus, "out": tmp_path, "overrides": ["grid={adaptation: [none]}"], "nodes": 3}
    with pytest.raises(sweeps.InputError, match="cluster at --address"):
        sweeps.run(tiny, **options)
    assert len(sweeps.run(tiny, address="auto", **options))
    printed = capsys.readouterr().err
    assert "2 of the 3 nodes have not joined" in printed
    assert f"2 of the 3 nodes never joined, or have left. The cluster has: {socket.gethostname()}." in printed


def test_a_node_that_does_not_answer_in_time_is_named(tiny, corpus, tmp_path, local_ray, monkeypatch):
    monkeypatch.setattr("sweeps.execution.readiness.CHECK_SECONDS", 0)
    with pytest.raises(sweeps.InputError, match=rf"{socket.gethostname()} \(\w+\) did not answer within 0 s"):
        sweeps.run(tiny, data=corpus, out=tmp_path, address="auto")


def test_artifacts_in_s3_need_boto3_and_the_run_says_so(
    tiny, corpus, tmp_path, in_process, without_figures, monkeypatch, capsys
):
    for library in ("boto3", "botocore"):
        monkeypatch.setitem(sys.modules, library, None)
    uri = f"sqlite:///{tmp_path}/server.db"
    MlflowClient(uri).create_experiment("tiny", "s3://bucket/artifacts")
    sweeps.run(tiny, data=corpus, out=tmp_path / "runs", overrides=["grid={adaptation: [none]}"], tracking_uri=uri)
    assert "pip install boto3" in capsys.readouterr().err


def test_a_users_network_that_imports_a_namesake_of_ours_is_told_to_rename_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "analysis.py").write_text("WIDTH = 8")
    (tmp_path / "mine.py").write_text("from analysis import WIDTH")
    with pytest.raises(sweeps.InputError, match=r"Your module `analysis` in .* so rename it"):
        sweeps.plan({"model.name": "mine:Network"})
