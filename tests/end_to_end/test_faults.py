"""A user's code that exits, crashes or hangs, and files that change under a run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from safetensors.numpy import save_file
from support.processes import scenesweep
from support.workspaces import trainings

import sweeps
from sweeps.workspace import Workspace

pytestmark = pytest.mark.usefixtures("without_figures")
ONE_CELL = ["grid={normalization: [none]}", "pretrain.epochs=1"]
MODULE = """
import ctypes, os, sys, time
from torch import nn

class Faulty(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, x):
        # The dry run's batches are small enough to pass.
        trains = self.training and len(x) > 2
        if trains and self.fault == "exit":
            sys.exit(3)
        if trains and self.fault == "segfault":
            ctypes.string_at(0)
        if trains and self.fault == "vanish":
            os._exit(0)
        if trains and self.fault == "hang":
            time.sleep(3)
            self.fault = None
        return x

class Net(nn.Module):
    def __init__(self, bands, frames, classes, fault=None):
        super().__init__()
        if fault == "exit at once":
            sys.exit()
        self.extractor = nn.Sequential(nn.AvgPool2d((1, frames)), nn.Flatten(), Faulty(fault))
        self.classifier = nn.Linear(bands, classes)
"""


@pytest.fixture
def run(tiny, own_corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MODULE)
    return lambda *more: sweeps.run(tiny, data=own_corpus, seeds=1, overrides=[*ONE_CELL, *more])


@pytest.mark.slow
def test_an_exit_a_crash_and_a_stall_in_training_are_each_named(run, local_ray, monkeypatch, capsys):
    monkeypatch.setattr("sweeps.execution.tuning.RETRIES", 0)
    faults = "grid={model.options.fault: [exit, segfault, vanish, hang]}"
    with pytest.raises(sweeps.StagesFailed) as failed:
        run(faults, "model.name=mine:Net", "resources.stall_minutes=0.02")
    for cause in (
        "1 × SystemExit: 3",
        f"Segmentation fault in {Path.cwd()}/mine.py, line 16",
        "or code called os._exit()",
    ):
        assert cause in str(failed.value)
    assert set(failed.value.results["model.options.fault"]) == {"hang"}
    assert "(seeds: 0) is stalled: it has made no progress for 0.02 minutes" in capsys.readouterr().err


def test_an_exit_before_training_is_bad_input(run, tiny, own_corpus, tmp_path):
    with pytest.raises(sweeps.InputError, match=r"does not work with mine:Net:\s+SystemExit"):
        run("model={name: 'mine:Net', options: {fault: exit at once}}")
    (tmp_path / "mine.py").write_text(f"{MODULE}\nsys.exit()\n")
    process = scenesweep("run", tiny, "--data", own_corpus, "--set=model.name=mine:Net", status=2)
    assert "mine calls sys.exit(None) when it is imported" in process.stderr


def test_an_edit_to_the_stores_copy_of_a_module_trains_and_exports_nothing(run, tmp_path, in_process):
    run("model.name=mine:Net")
    (copy,) = tmp_path.glob("runs/store/code/*/mine.py")
    copy.write_text(MODULE.replace("return x", "return 2 * x"))
    for call in (lambda: run("model.name=mine:Net", "pretrain.lr=0.1"), lambda: sweeps.export("runs/tiny", "model")):
        with pytest.raises(sweeps.InputError, match=f"{copy.parent} is the store's copy"):
            call()
    assert len(trainings(tmp_path / "runs")) == 1 and "2 * x" in copy.read_text()


@pytest.fixture
def while_waiting(monkeypatch):
    """Changes a file between the loading of a study and the moment that its run gets the workspace."""

    def patch(change):
        held = Workspace.held
        monkeypatch.setattr(Workspace, "held", lambda *arguments: (change(), held(*arguments))[1])

    return patch


def test_a_response_that_is_replaced_while_a_run_waits_is_not_stored_under_the_old_key(run, tmp_path, while_waiting):
    (tmp_path / "responses").mkdir()
    soundfile.write(tmp_path / "responses/one.wav", np.array([1.0, 0.5]), 16_000)
    while_waiting(lambda: soundfile.write(tmp_path / "responses/one.wav", np.array([0.1, -0.9]), 16_000))
    with pytest.raises(sweeps.InputError, match=r"(?s)changed while the run was using them.*one.wav"):
        run("augment.impulse_responses=responses")
    # The plain features are all that is stored.
    assert len(list(tmp_path.glob("runs/store/features/*"))) <= 1 and not trainings(tmp_path / "runs")


def test_a_checkpoint_that_is_replaced_while_a_run_waits_is_not_stored_under_the_old_key(tmp_path, while_waiting):
    save_file({"weight": np.zeros(1)}, tmp_path / "start.safetensors")
    while_waiting(lambda: save_file({"weight": np.ones(1)}, tmp_path / "start.safetensors"))
    settings = {"finetune.checkpoint": str(tmp_path / "start.safetensors"), "synthetic.scene_clips": 45}
    with pytest.raises(sweeps.InputError, match=r"(?s)changed while the run was using them.*start.safetensors"):
        sweeps.run("demo-semi-supervised", out=tmp_path / "runs", overrides=settings)
    assert not list(tmp_path.glob("runs/store/imported/*"))


def test_audio_that_is_replaced_before_its_features_are_made_is_not_stored(run, own_corpus, tmp_path, monkeypatch):
    first, second, *_ = sorted(own_corpus.glob("audio/*town0*"))
    monkeypatch.setattr("sweeps.commands.run.dry_run", lambda *arguments: shutil.copyfile(second, first))
    with pytest.raises(sweeps.InputError, match=f"(?s)changed while the run was using them.*{first.name}"):
        run()
    assert not list(tmp_path.glob("runs/store/features/*"))
