"""The example notebook in a real kernel, and what a call leaves behind in its process."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
CALLER = """
import logging, os, signal, sys, warnings
import matplotlib, torch
import sweeps
from asc.variables import environment
from sweeps.environment import ANY_RAY, private_ray_home

logging.basicConfig(filename="mine.log", filemode="w", level=logging.INFO)
mine = logging.getLogger("mine")
watched = [logging.getLogger(name) for name in ("", "mine", "mlflow", "alembic", "sqlalchemy.engine", "ray.tune")]

def handlers(log):
    return [handler for handler in log.handlers if not isinstance(handler, logging.NullHandler)]

def state():
    # Importing Ray adds the libraries that it ships with.
    path = [folder for folder in sys.path if not folder.endswith("thirdparty_files")]
    return {
        "environment": dict(os.environ),
        "loggers": [(log.name, log.level, log.disabled, log.propagate, handlers(log)) for log in watched],
        "hooks": [sys.excepthook, *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))],
        "torch": (torch.get_num_threads(), torch.get_rng_state().tolist()),
        "others": (os.getcwd(), path, matplotlib.rcParams["font.size"], matplotlib.rcParams["svg.fonttype"]),
    }

def unchanged_by(call):
    before = state()
    call()
    after = state()
    changed = set(after["environment"].items()) ^ set(before["environment"].items())
    assert after == before, (changed, [(before[name], after[name]) for name in ("loggers", "hooks", "others")])

options = {"data": sys.argv[2], "seeds": 1, "overrides": {"grid": {"normalization": ["MVN"]}}}
unchanged_by(lambda: sweeps.debug(sys.argv[1], **options))
unchanged_by(lambda: sweeps.run(sys.argv[1], **options))
unchanged_by(lambda: sweeps.export("runs/tiny", "model", mlflow=True, device="b"))
unchanged_by(lambda: sweeps.predict("model", sys.argv[2] + "/evaluation_setup/fold1_evaluate.txt", device="b"))
mine.info("still heard")
assert "still heard" in open("mine.log").read()

import ray
assert not ray.is_initialized()
# The caller's own Ray has no token, unlike the one before it.
loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
with private_ray_home() as home, environment(ANY_RAY | loopback):
    from ray._private import ray_constants
    assert ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    with environment({"HOME": str(home)}):
        ray.init(num_cpus=1, include_dashboard=False, object_store_memory=10**8, _temp_dir=str(home))
    kept, address = ray.put("kept"), ray.get_runtime_context().gcs_address
    try:
        sweeps.run(sys.argv[1], **options, address="127.0.0.1:1")
        sys.exit("Another address was ignored.")
    except sweeps.InputError as error:
        assert address in str(error)
    unchanged_by(lambda: sweeps.run(sys.argv[1], **options | {"seeds": 2}, address=address))
    assert ray.get(kept) == "kept" and len(sweeps.open_study("runs/tiny").seeds) == 2
    ray.shutdown()
"""


def test_the_example_notebook_runs_plots_and_predicts(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=400, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("image/png" in data for data in shown) == 2
    assert shown[0]["text/html"].count("<td>target</td>") == 6
    assert "| MVN" in shown[1]["text/markdown"]
    assert sum(ast.literal_eval(shown[-1]["text/plain"]).values()) == pytest.approx(1, abs=0.01)


def test_calls_leave_the_callers_environment_logging_and_ray_as_they_were(tiny, corpus, tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", CALLER, tiny, corpus],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=plain_environment() | {"RAY_AUTH_MODE": "disabled"},
    )
    assert process.returncode == 0, process.stderr


def plain_environment():
    """Returns the environment without what the tests themselves have set."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "RAY_", "ORT_"))}
