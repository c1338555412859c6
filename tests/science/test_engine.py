import itertools
from dataclasses import replace
from functools import cache

import pytest
import safetensors.torch
import torch
from support.trainings import CPU, MODELS, final_epochs, make_training, outcome, same_bits, with_layer
from support.trainings import EVERY_METHOD as METHODS
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from asc.engine import backend as backend_module
from asc.engine import pack
from asc.engine.lanes import Lane, RecordedLane
from asc.engine.state import load_state, save_state
from asc.models.folding import InputConv2d, folded_conv2d


@pytest.mark.parametrize(
    ("method", "precision"), [*((m, "fp32") for m in METHODS), *((m, "bf16") for m in METHODS[:4])]
)
def test_a_seed_has_the_same_bits_alone_and_packed(method, precision):
    backend = replace(CPU, precision=precision)
    (alone,) = final_epochs([make_training(method, 1, backend)])
    packed = final_epochs([make_training(method, seed, backend) for seed in (0, 1)])
    assert same_bits(outcome(alone), outcome(packed[1]))
    assert not same_bits(alone.weights, packed[0].weights)


def test_bf16_changes_the_arithmetic_but_stores_fp32():
    full, half = (final_epochs([make_training("pretrain", 0, replace(CPU, precision=p))])[0] for p in ("fp32", "bf16"))
    assert not same_bits(full.weights, half.weights)
    assert half.weights["classifier.output.weight"].dtype == torch.float32
    assert half.metrics["train_loss"] == pytest.approx(full.metrics["train_loss"], rel=0.1)


@pytest.mark.parametrize("method", ["pretrain", "CADA"])
def test_a_diverging_seed_ends_alone(method):
    (alone,) = final_epochs([make_training(method, 1, epochs=4)])
    wild, sound = final_epochs([make_training(method, 0, epochs=4, lr=1e30), make_training(method, 1, epochs=4)])
    assert wild.diverged and wild.weights is None and wild.number < 4
    assert not sound.diverged and same_bits(sound.weights, alone.weights)


@pytest.mark.parametrize("lane", [Lane, lambda training: TapedLane(training)], ids=["eager", "recorded"])
@pytest.mark.parametrize("method", METHODS)
def test_training_resumes_from_any_iteration_in_any_pack_to_the_same_bits(method, lane, monkeypatch):
    monkeypatch.setattr(pack, "PAUSE_SECONDS", 0)
    unbroken, states = Lane(make_training(method, 0)), []
    for epochs in pack.train_pack([unbroken]):
        states.append(safetensors.torch.save(save_state(unbroken)))
        last = epochs[-1] if epochs else None
    assert len(states) == 14
    # Before the extractor's first update, at the end of an epoch, and in the middle of the next.
    resumed = [lane(make_training(method, 0)) for _ in range(3)]
    for one, at in zip(resumed, (1, 6, 9), strict=True):
        load_state(one, safetensors.torch.load(states[at]))
    for end in final_epochs(resumed, lambda ready: ready):
        assert same_bits(outcome(end), outcome(last)) and end.metrics == last.metrics


def test_code_that_uses_the_default_generator_resumes_to_the_same_bits(monkeypatch):
    def with_dropout():
        return Lane(with_layer(torch.nn.Dropout(0.5))(CPU))

    monkeypatch.setattr(pack, "PAUSE_SECONDS", 0)
    first, second = with_dropout(), with_dropout()
    list(itertools.islice(pack.train_pack([first]), 10))
    load_state(second, save_state(first))
    (unbroken,), (resumed,) = (final_epochs([lane], lambda ready: ready) for lane in (with_dropout(), second))
    assert same_bits(unbroken.weights, resumed.weights)


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it replays kernels on the tensors that it saw, and runs none of the step's Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert torch.Tag.nondeterministic_seeded not in operation.tags, f"{operation} draws a random number"
        assert operation is not torch.ops.aten._local_scalar_dense.default, "the step reads a value back"
        result = operation(*args, **(kwargs or {}))
        if operation.namespace == "aten":
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, recorded in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.data, (args, kwargs))
            for old, new in zip(tree_leaves(recorded), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


class TapedLane(RecordedLane):
    def _record(self, step):
        with Tape() as tape:
            step()
        self.training.rewind()
        return tape.replay


@pytest.mark.parametrize("method", METHODS)
def test_a_recorded_step_trains_like_the_plain_one(method):
    """What capture relies on, checked without a GPU: the warm-up is undone, and steps depend on buffers alone."""
    (plain,) = final_epochs([make_training(method, 0)])
    (replayed,) = final_epochs([make_training(method, 0)], TapedLane)
    assert same_bits(outcome(plain), outcome(replayed))
    assert plain.metrics == replayed.metrics


@pytest.mark.parametrize(
    ("method", "graphs"),
    [
        ("pretrain", 1),
        ("CADA", 4),
        ("DANN", 1),
        ("TENT", 1),
        ("augmented cp-resnet", 1),
        ("FixMatch", 1),
        ("MeanTeacher se-trans", 1),
    ],
)
def test_each_loss_compiles_whole_and_once_for_all_seeds_dampings_rates_and_corpus_sizes(method, graphs, monkeypatch):
    monkeypatch.setattr(
        InputConv2d, "forward", lambda self, x: folded_conv2d(x, self.weight, self.bias, self.stride, self.padding)
    )
    settings = {"epochs": 1} | ({"warmup": 0} if method == "CADA" else {})
    (plain,) = final_epochs([make_training(method, 1, **settings)])
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager" if method in METHODS[:3] else "eager")
    compile_whole = cache(lambda function: torch.compile(function, backend=counter, fullgraph=True, dynamic=False))
    monkeypatch.setattr(backend_module, "compile_whole", compile_whole)
    backend = replace(CPU, acceleration="compiled")
    trainings = [make_training(method, 1, backend, **settings)]
    monkeypatch.setitem(MODELS, "cp-resnet", MODELS["cp-resnet"] | {"damping": 0.7})
    trainings.append(make_training(method, 0, backend, source_clips=37, lr=2e-3, **settings))
    assert final_epochs(trainings, Lane)[0].metrics == pytest.approx(plain.metrics, rel=1e-3, abs=1e-6)
    assert counter.frame_count == graphs
