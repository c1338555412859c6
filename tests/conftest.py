import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from support.processes import scenesweep
from support.workspaces import TINY_STUDY, run_packs_here

from asc.data.synthetic import generate_corpus
from asc.settings import SyntheticSettings
from sweeps.environment import MLFLOW_OFFLINE, ONNX_RUNTIME_OFFLINE

# These are set before any test imports MLflow or ONNX Runtime to look at what the product wrote.
os.environ.update(MLFLOW_OFFLINE | ONNX_RUNTIME_OFFLINE)
# The networks here are too small for threads to help.
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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


@pytest.fixture(scope="session")
def local_ray():
    """One real local Ray for all the runs of a test process."""
    from sweeps.execution.connection import connected

    with connected(None):
        yield


@pytest.fixture
def in_process(monkeypatch, local_ray):
    """It serves the tests to which Tune's workers would add only their start-up."""
    run_packs_here(monkeypatch)


@pytest.fixture(scope="module")
def without_figures():
    """Drawing would be most of the time of a tiny study."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("analysis.figures.gallery.draw_all", lambda analysis: {})
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The workspace and the finished process of the bundled demo, with half of its normalisations.

    The test processes share them. `make test-package` runs the whole demo.
    """
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    out, process = shared / "demo", shared / "demo.pickle"
    with FileLock(shared / "demo.lock"):
        if not process.exists():
            finished = scenesweep("run", "demo", "--out", out, "--set", "grid.normalization=[none, MVN, MVM]")
            process.write_bytes(pickle.dumps(finished))
    return out, pickle.loads(process.read_bytes())
