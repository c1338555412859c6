"""Choosing how a step runs. In place of the compiler stands a function that plants a fault, so values are real."""

import random
from dataclasses import replace

import pytest
import torch
from support.trainings import CPU, make_training, with_layer

from asc.engine import backend as backend_module
from asc.engine.acceleration import AccelerationError, Chooser, obstacle

COMPILED = replace(CPU, acceleration="compiled")


@pytest.fixture
def compiling(monkeypatch):
    """Is not empty while a step runs that would have been compiled."""
    inside = []

    def compile_whole(function):
        def run(*arguments):
            inside.append(function)
            try:
                return function(*arguments)
            finally:
                inside.clear()

        return run

    monkeypatch.setattr(backend_module, "compile_whole", compile_whole)
    return inside


@pytest.mark.parametrize("method", ["CADA", "TENT", "MeanTeacher se-trans"])
def test_a_faithful_step_is_taken(method, compiling):
    assert obstacle(lambda backend: make_training(method, 0, backend), COMPILED) is None


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda z: z.detach() + 0 * z, "differ"),
        (lambda z: 2 * z.detach() - z, "differ"),
        (lambda z: z.roll(1, 0), "differ"),
        (lambda z: z + (z - z.detach()).sqrt(), "not finite"),
        (lambda z: z.missing, "AttributeError"),
    ],
    ids=["lost gradient", "reversed gradient", "wrong clips", "infinite gradient", "error"],
)
def test_a_faulty_step_is_passed_over_with_its_reason(fault, reason, precision, compiling):
    make = with_layer(lambda z: fault(z) if compiling else z)
    backend, reasons = Chooser(replace(CPU, precision=precision), ["compiled", "eager"]).choose(make, {})
    assert backend.acceleration == "eager" and reason in reasons["compiled"]
    with pytest.raises(AccelerationError, match=reason):
        Chooser(replace(CPU, precision=precision), ["compiled"]).choose(make, {})


class Counting(torch.nn.Module):
    calls = 0

    def forward(self, z):
        self.calls += 1
        return z * min(1, self.calls / 100)


class Averaging(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = torch.nn.Buffer(torch.zeros(()))

    def forward(self, z):
        self.mean = 0.9 * self.mean + 0.1 * z.mean().detach()
        return z - self.mean


@pytest.mark.parametrize("layer", [Counting(), Averaging(), lambda z: z * (1 + 1e-6 * random.random())])
def test_a_step_that_a_replay_would_freeze_stays_eager(layer, compiling):
    assert "a replay would not do" in obstacle(with_layer(layer), COMPILED)


def test_dropout_and_honest_divergence_are_no_reason_to_step_down(compiling):
    assert obstacle(with_layer(torch.nn.Dropout()), COMPILED) is None
    assert obstacle(lambda backend: make_training("pretrain", 0, backend, lr=1e30), COMPILED) is None
