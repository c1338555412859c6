"""`make test-gpu`: the compiled, captured and packed path against the eager one."""

import json
from dataclasses import replace

import pytest
import torch
from support.processes import scenesweep
from support.trainings import EVERY_METHOD as METHODS
from support.trainings import final_epochs, make_training, outcome, same_bits, with_layer

from asc.engine.acceleration import obstacle
from asc.engine.backend import Backend
from asc.engine.hardware import best_device
from asc.engine.memory import in_host_memory
from asc.methods.adaptation.registry import ADAPTATIONS

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(best_device(allow_gpu=True).type != "cuda", reason="no usable GPU")]


@pytest.mark.parametrize("acceleration", ["compiled", "captured"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("method", METHODS)
def test_no_method_of_ours_has_to_step_down(method, precision, acceleration):
    backend = Backend.on(torch.device("cuda"), precision, acceleration)
    assert obstacle(lambda backend: make_training(method, 0, backend), backend) is None


def test_a_users_dropout_draws_the_same_captured_as_eager():
    backends = [Backend.on(torch.device("cuda"), "fp32", way) for way in ("eager", "captured")]
    eager, captured = (final_epochs([with_layer(torch.nn.Dropout())(backend)])[0] for backend in backends)
    assert same_bits(eager.weights, captured.weights)


@pytest.mark.parametrize("acceleration", ["compiled", "captured", "eager"])
def test_features_in_host_memory_give_the_same_bits(acceleration):
    backend = Backend.on(torch.device("cuda"), "bf16", acceleration)
    on_card, fed = (make_training("pretrain", 0, backend) for _ in range(2))
    features = in_host_memory(fed.source.clips.features.cpu().numpy())
    fed.source = replace(fed.source, clips=replace(fed.source.clips, features=features))
    fed.takes_batches_of(fed.source)
    assert same_bits(*(end.weights for end in final_epochs([on_card, fed])))


@pytest.mark.parametrize("method", METHODS)
def test_the_captured_path_follows_the_eager_one(method):
    captured = Backend.on(torch.device("cuda"), "fp32", "compiled")
    settings = {"lr": 1e-4} | ({"keep": "last"} if method == "pretrain" else {})
    start = make_training(method, 0, captured, **settings).model.state_dict()
    eager, fast = (
        final_epochs([make_training(method, 0, backend, **settings)])[0]
        for backend in (replace(captured, acceleration="eager"), captured)
    )
    assert fast.metrics == pytest.approx(eager.metrics, rel=0.02, abs=1e-4)
    if method in ADAPTATIONS.bundled and ADAPTATIONS.load(method).per_domain:
        torch.testing.assert_close(outcome(fast), outcome(eager), atol=1e-2, rtol=1e-2)
        return
    # Where a gradient is nearly zero, the optimisers blow rounding up to a whole step, so compare directions.
    moved = [
        torch.cat([(end.weights[name] - start[name].cpu()).flatten() for name in start if name.endswith("weight")])
        for end in (eager, fast)
    ]
    assert torch.cosine_similarity(*moved, dim=0) > 0.98


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("method", METHODS)
def test_a_seed_has_the_same_bits_alone_and_packed(method, precision):
    backend = Backend.on(torch.device("cuda"), precision, "compiled")
    (alone,) = final_epochs([make_training(method, 1, backend)])
    packed = final_epochs([make_training(method, seed, backend) for seed in range(8)])
    assert same_bits(outcome(alone), outcome(packed[1]))
    assert not same_bits(alone.weights, packed[0].weights)


def test_the_command_takes_the_captured_path_and_repeats_from_a_cold_compile_cache(tiny, corpus, tmp_path, monkeypatch):
    weights = []
    for pack in (1, 4):
        out = tmp_path / str(pack)
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / f"cache{pack}"))
        scenesweep(
            "run",
            tiny,
            "--data",
            corpus,
            "--out",
            out,
            "--seeds",
            4,
            "--set",
            "precision=auto",
            "--set",
            f"resources.pack={pack}",
        )
        files = sorted(out.glob("store/stages/*/weights.safetensors"))
        assert len(files) == 16
        records = [json.loads(path.with_name("stage.json").read_text()) for path in files]
        assert {record["results"]["acceleration"] for record in records} == {"compiled"}
        weights.append([path.read_bytes() for path in files])
    assert weights[0] == weights[1]
