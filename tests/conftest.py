import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

from asc.data.synthetic import generate_corpus
from asc.settings import SyntheticSettings
from sweeps.isolation import MLFLOW_OFFLINE
from trainables.stages import Pack

# Before any test imports MLflow to look at what the product wrote.
os.environ.update(MLFLOW_OFFLINE)
# The networks here are too small for threads to help.
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TINY_STUDY = """
name: tiny
seeds: 2
precision: fp32
grid:
  normalization: [none, MVN]
  adaptation: [none, CADA]
setting: dependent
features: {sample_rate: 16000, seconds: 1.5, fft: 512, hop: 128, bands: 48}
model: {width: 0.1, hidden: 16}
pretrain: {lr: 2e-3, epochs: 3, batch: 8}
adapt: {lr: 5e-4, epochs: 3, batch: 8, warmup: 0, critic_hidden: 8}
"""


@pytest.fixture(scope="session")
def public_data():
    """Real audio and official lists, which are not part of the project."""
    folder = os.environ.get("SCENESWEEP_TEST_DATA")
    if not folder:
        pytest.skip("SCENESWEEP_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    generate_corpus(folder, SyntheticSettings(classes=3, source_clips=10, target_clips=4, test_clips=4))
    return folder


@pytest.fixture
def own_corpus(corpus, tmp_path):
    return shutil.copytree(corpus, tmp_path / "corpus")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "tiny.yaml"
    path.write_text(TINY_STUDY)
    return path


@pytest.fixture(scope="module")
def local_ray():
    """One real local Ray for a module's runs."""
    from sweeps.cluster.connection import connected

    with connected(None):
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Packs run here, one after another, for the tests to which Tune's workers would add only their start-up."""
    from trainables.trial import Report
    from trainables.work import work_on

    def run_here(dispatcher):
        while dispatcher.has_more():
            # Both travel as JSON, as they do to a worker and back.
            for headway in work_on(Pack.model_validate_json(dispatcher.next_pack("trial").model_dump_json())):
                dispatcher.note("trial", Report.model_validate_json(Report(**headway._asdict()).model_dump_json()), 0)
            dispatcher.close("trial", "It ended without a result.")
        if dispatcher.stopped_by:
            raise dispatcher.stopped_by

    monkeypatch.setattr("sweeps.cluster.tuning.run_on_tune", run_here)


@pytest.fixture(scope="module")
def without_figures():
    """Drawing would be most of the time of a tiny study."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("analysis.figures.gallery.draw_all", lambda analysis: {})
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The workspace and the finished process of the whole bundled demo. The test processes share them."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    out, process = shared / "demo", shared / "demo.pickle"
    with FileLock(shared / "demo.lock"):
        if not process.exists():
            process.write_bytes(pickle.dumps(scenesweep("run", "demo", "--out", out)))
    return out, pickle.loads(process.read_bytes())


def trainings(out):
    """Each training's record, with the bytes of its weights."""
    return {
        path.parent.name: json.loads(path.with_name("stage.json").read_text()) | {"weights": path.read_bytes()}
        for path in out.glob("store/stages/*/weights.safetensors")
    }


def pack_of(store, dataset, spec, members, gpus=0, accelerations=("eager",)):
    sizes = {"threads": 1, "gpus": gpus, "accelerations": accelerations, "checkpoint_seconds": 120}
    return Pack(store=str(store.root), dataset=dataset, spec=spec, members=members, marker="", versions={}, **sizes)


def mlflow_runs(out, level, name="tiny"):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{out / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name(name).experiment_id], f"tags.level = '{level}'")


def command(*arguments):
    return [sys.executable, "-m", "sweeps", *map(str, arguments)]


def scenesweep(*arguments, status=0, **options):
    process = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=500, **options)
    assert process.returncode == status, process.stderr
    return process


def program(name):
    """CI installs every program that a test needs, so there a missing one is a failure."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("SCENESWEEP_TEST_PROGRAMS") else pytest.skip)(f"{name} is not installed")
    return path


def wait_for(condition, seconds=120, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
