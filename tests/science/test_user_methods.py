"""Users' methods in the engine: what they are given, and that they are packed and resumed like ours."""

import copy
import runpy
from collections import deque
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support.trainings import CPU, final_epochs, make_training, same_bits
from torch import nn
from torch.nn import functional

from asc.engine.acceleration import obstacle
from asc.engine.lanes import open_lane
from asc.engine.state import load_state, save_state
from asc.methods.adaptation.user_method import UserMethodSettings
from asc.methods.semi_supervised.user_method import UserMethodSettings as UserSemiSettings
from asc.usercode import construct

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SAM, SelfTraining, DeviceMeans = (
    runpy.run_path(EXAMPLES / f"{file}.py")[name]
    for file, name in (("sam", "SAM"), ("teacher", "SelfTraining"), ("device_means", "DeviceMeans"))
)


class Stateful(nn.Module):
    """Keeps state in every way that a script would."""

    def __init__(self, network):
        super().__init__()
        self.network, self.weights = network, list(network.parameters())
        self.optimisers = {"all": torch.optim.Adam(self.weights, 1e-2)}
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimisers["all"], 2, 0.5)
        self.steps, self.centre, self.recent = 0, None, deque(maxlen=3)

    def training_step(self, z_target, logits_source, y_source):
        self.steps += 1
        self.recent.append(z_target.detach().mean(0))
        self.centre = sum(self.recent) if self.centre is None else (self.centre + sum(self.recent)) / 2
        gap = (z_target - self.centre).square().mean() / self.steps
        loss = functional.cross_entropy(logits_source + torch.randn_like(logits_source), y_source) + gap
        self.optimisers["all"].zero_grad()
        loss.backward()
        self.optimisers["all"].step()
        self.scheduler.step()
        return {"loss": loss, "steps": self.steps}


class LowEntropy(nn.Module):
    def forward(self, logits_labelled, y_labelled, logits_unlabelled, progress):
        entropy = -(logits_unlabelled.softmax(1) * logits_unlabelled.log_softmax(1)).sum(1).mean()
        loss = functional.cross_entropy(logits_labelled, y_labelled) + progress * entropy
        return {"loss": loss, "clips": len(logits_unlabelled)}


def training_of(method, seed=0, backend=CPU, **settings):
    if method is LowEntropy:
        return make_training("FixMatch", seed, backend, plugin=UserSemiSettings.around(method), **settings)
    return make_training("users", seed, backend, plugin=UserMethodSettings.around(method), **settings)


@pytest.mark.parametrize("method", [SAM, SelfTraining, DeviceMeans, Stateful, LowEntropy])
def test_a_users_method_has_the_same_bits_alone_packed_and_resumed(method):
    (alone,) = final_epochs([training_of(method)])
    other, packed = final_epochs([training_of(method, 1), training_of(method)])
    assert same_bits(alone.weights, packed.weights) and not same_bits(alone.weights, other.weights)

    stopped = open_lane(training_of(method))
    for steps in (7, 3):
        with stopped.between_steps():
            stopped.training.begin_epoch()
        for _ in range(steps):
            stopped.advance()
        if not stopped.training.steps_left:
            with stopped.between_steps():
                stopped.training.end_epoch()
    resumed = open_lane(training_of(method))
    load_state(resumed, save_state(stopped))
    (ended,) = final_epochs([resumed], lambda lane: lane)
    assert same_bits(alone.weights, ended.weights) and ended.metrics == alone.metrics


def test_a_method_without_a_constructor_works_after_torch_has_compiled():
    # Compiling replaces the constructor of `nn.Module` itself.
    torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
    assert isinstance(construct(LowEntropy, {}, {"classes": 3}), LowEntropy)


def test_a_term_is_logged_as_its_mean_over_the_epoch():
    assert final_epochs([training_of(Stateful)])[0].metrics["steps"] == sum(range(8, 15)) / 7
    assert final_epochs([training_of(LowEntropy)])[0].metrics["clips"] == 8


def test_a_method_with_its_own_step_is_the_only_one_to_update_and_runs_eagerly():
    class Plain(nn.Module):
        def __init__(self, network, lr):
            super().__init__()
            self.optimiser = torch.optim.SGD(network.parameters(), lr)

        def training_step(self, network, x_source, y_source):
            self.optimiser.zero_grad()
            (loss := functional.cross_entropy(network.eval()(x_source), y_source)).backward()
            self.optimiser.step()
            return loss

    training = training_of(Plain, lr=0.05)
    model = copy.deepcopy(training.model).eval()
    for step, index in zip(training.begin_epoch(), training.source_order, strict=True):
        training.iterate(step)
        loss = functional.cross_entropy(
            model(training.source.clips.features[index, None]), training.source.labels[index]
        )
        for weight, gradient in zip(model.parameters(), torch.autograd.grad(loss, model.parameters()), strict=True):
            weight.data -= 0.05 * gradient
    torch.testing.assert_close(training.model.state_dict(), model.state_dict())
    compiled = replace(CPU, acceleration="compiled")
    assert "optimisers of its own" in obstacle(lambda backend: training_of(Plain, 0, backend), compiled)


def test_the_teacher_is_the_result_and_follows_the_network():
    training = training_of(SelfTraining, options={"decay": 0.75})
    teacher = copy.deepcopy(training.model.classifier.output.weight.data)
    for step in training.begin_epoch():
        training.iterate(step)
        teacher = 0.75 * teacher + 0.25 * training.model.classifier.output.weight.data
    torch.testing.assert_close(training.weights()["classifier.output.weight"], teacher)
    assert not torch.allclose(teacher, training.model.classifier.output.weight)


def test_a_method_gets_what_it_names_and_only_the_clips_whose_outputs_it_takes_pass_through_the_network():
    seen = []

    class SourceOnly(nn.Module):
        def forward(self, logits_source, y_source, x_target, device_ids_source, device_ids_target):
            seen.append((x_target, device_ids_source, device_ids_target))
            return functional.cross_entropy(logits_source, y_source)

    training, passed = training_of(SourceOnly), []
    training.model.extractor.register_forward_pre_hook(lambda _, inputs: passed.append(len(inputs[0])))
    training.iterate(training.begin_epoch()[0])
    index = training.target_order[0]
    assert passed == [4] and torch.equal(seen[0][0], training.target.features[index, None])
    assert seen[0][1].tolist() == [0] * 4 and seen[0][2].tolist() == (1 + index % 3 % 2).tolist()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda loss: {"total": loss}, "as `loss` in a dict"),
        (lambda loss: loss.expand(2), "tensor of one value"),
        (lambda loss: {"loss": loss, "epoch": loss}, "'epoch' cannot be logged"),
        (lambda loss: {"loss": loss, "a b": loss}, "'a b' cannot be logged"),
        (lambda loss: {"loss": loss, "rows": loss.expand(2)}, "'rows' cannot be logged"),
    ],
)
def test_a_result_that_cannot_be_used_is_named(result, message):
    class Wrong(nn.Module):
        def forward(self, logits_source):
            return result(logits_source.mean())

    with pytest.raises((TypeError, ValueError), match=message):
        final_epochs([training_of(Wrong)])
