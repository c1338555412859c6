"""`make test-null-gpu`: the command on hosts where the fastest path does not work."""

import json
import os
import shutil

import pytest
from support.processes import scenesweep
from support.workspaces import trainings

pytestmark = [pytest.mark.null_gpu, pytest.mark.skipif("NULL_GPU" not in os.environ, reason="not on the null GPU")]
ONE_CELL = "grid={adaptation: [ADA]}"
MODULE = """
import torch
from torch import nn

class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = nn.GRU(inputs, outputs, num_layers=2, dropout=0.1, batch_first=True)

    def forward(self, x):
        return self.layers(x.reshape(len(x), -1, self.layers.input_size)[:, :6])[0][:, -1]

class GRU(nn.Module):
    def __init__(self, bands, frames, classes):
        super().__init__()
        self.extractor, self.classifier = Recurrent(bands, 8), Recurrent(4, classes)

class Miscompiled(nn.Module):
    '''Its compiled form has a fault, which the option names.'''

    def __init__(self, fault):
        super().__init__()
        self.fault, self.steps = fault, nn.Buffer(torch.zeros(()))

    def forward(self, z):
        self.steps.add_(self.training)
        if not torch.compiler.is_compiling():
            return z
        if self.fault == "gradient":
            return 2 * z.detach() - z
        return torch.where(self.steps > 9, torch.nan, z)

class Linear(nn.Module):
    def __init__(self, bands, frames, classes, fault):
        super().__init__()
        self.extractor = nn.Sequential(nn.AvgPool2d((1, frames)), nn.Flatten(), nn.Linear(bands, 8), Miscompiled(fault))
        self.classifier = nn.Linear(8, classes)
"""


@pytest.fixture
def run(tiny, corpus, tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)

    def run(*settings, out="runs", status=0, **environment):
        options = [f"--set={setting}" for setting in (ONE_CELL, "precision=auto", *settings)]
        arguments = ("run", tiny, "--data", corpus, "--out", out, *options)
        process = scenesweep(*arguments, status=status, cwd=tmp_path, env=os.environ | environment)
        return process.stderr, list(trainings(tmp_path / out).values())

    return run


def ways(stages):
    return {stage["results"]["acceleration"] for stage in stages}


def test_beside_an_old_driver_a_study_runs_on_the_cpu_and_says_why(run):
    said, stages = run(NULL_GPU_DRIVER="12020")
    assert said.count("runs on the CPU") == 1 and "driver on your system is too old (found version 12020)" in said
    assert len(stages) == 4 and all("CPU" in stage["hardware"] for stage in stages)


def test_a_gpu_that_was_asked_for_is_refused_once_and_settles_no_precision(run):
    said, stages = run("resources.gpus=1", status=2, NULL_GPU_ARCHITECTURE="70")
    assert said.count("has the architecture sm_70") == 1 and "Traceback" not in said and not stages
    _, stages = run("resources.gpus=1", "resources.acceleration=Eager")
    assert {(stage["hardware"], stage["settings"]["precision"]) for stage in stages} == {("Null GPU", "bf16")}
    assert ways(stages) == {"eager"}
    said, _ = run("resources.acceleration=captured")
    assert "4 finished trainings are reused, although they ran eager" in said


def test_without_a_compiler_a_study_is_captured_uncompiled(run, tmp_path):
    caches = {name: str(tmp_path / "cold") for name in ("TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR")}
    (tmp_path / "bin").mkdir()
    for name in ("bash", "sh"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    said, stages = run(PATH=str(tmp_path / "bin"), **caches)
    assert said.count("Some trainings run captured") == 1 and "C compiler" in said
    assert len(stages) == 4 and ways(stages) == {"captured"}
    assert all("C compiler" in stage["results"]["stepped_down"]["compiled"] for stage in stages)


def test_a_users_recurrent_network_is_captured_uncompiled(run):
    said, stages = run("model.name=mine:GRU")
    assert said.count("Some trainings run captured") == 1 and "Not compiled: Unsupported" in said
    assert len(stages) == 4 and ways(stages) == {"captured"}


def test_a_miscompiled_step_is_caught_and_the_seed_trains_as_the_eager_one(run):
    """This one has real values: it runs on the CPU, through Inductor. The late fault begins after the first batches."""
    study = ["grid={model.options.fault: [gradient, late]}", "model.name=mine:Linear", "pretrain.epochs=5"]
    study += ["resources.gpus=0", "precision=fp32"]
    said, stages = run(*study, "resources.acceleration=[compiled, eager]")
    _, eager = run(*study, out="eager")
    assert said.count("updates differ from the eager step's") == said.count("a seed diverged") == 1
    assert len(stages) == 4 and ways(stages) == {"eager"} and not any(stage["diverged"] for stage in stages)
    assert {stage["key"]: stage["weights"] for stage in stages} == {stage["key"]: stage["weights"] for stage in eager}


def test_doctor_tries_each_way_and_names_an_unusable_gpu():
    found = json.loads(scenesweep("doctor", "--json").stdout)
    assert found["gpus"] == [{"description": "Null GPU, sm_90, 80 GB", "problem": None}]
    assert {way: trial["problem"] for way, trial in found["trials"].items()} == dict.fromkeys(
        ("compiled", "captured", "eager")
    )
    printed = scenesweep("doctor", status=1, env=os.environ | {"NULL_GPU_ARCHITECTURE": "70"}).stdout
    assert "GPU 0: cannot be used: Null GPU has the architecture sm_70" in printed and "eager: " in printed
