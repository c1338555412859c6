"""`make test-null-gpu`: capture, launches and memory, on a GPU that computes nothing. No value here means anything."""

import ctypes
import gc
import itertools
import os

import numpy as np
import pytest
import torch
from support.trainings import EVERY_METHOD, make_training, with_layer
from support.workspaces import pack_of

from asc.engine import pack as pack_module
from asc.engine.acceleration import AccelerationError, Chooser
from asc.engine.backend import Backend
from asc.engine.lanes import CapturedLane, open_lane
from asc.engine.state import load_state, save_state
from asc.engine.training import DEFAULT_STREAM
from asc.normalization.treatment import Treatment
from asc.schedules import FinetuneSettings, PretrainSettings
from asc.settings import FeatureSettings
from trainables.specs import AdaptSpec, FinetuneSpec, PretrainSpec
from trainables.stages import features
from trainables.stages.dispatch import work_on
from trainables.store.folders import Store
from trainables.store.indices import TrainingIndex
from trainables.work import Member

pytestmark = [pytest.mark.null_gpu, pytest.mark.skipif("NULL_GPU" not in os.environ, reason="not on the null GPU")]
EVERY_WAY = ("compiled", "captured", "eager")
FULL_SIZE = {"features": FeatureSettings(), "model": {"name": "kaggle"}, "treatment": Treatment(), "precision": "bf16"}
PRETRAINING = PretrainSpec(**FULL_SIZE, pretrain=PretrainSettings(epochs=2))


@pytest.fixture
def counted():
    """Reads one of the null GPU's counters. Those that add up count from the start of the test."""
    library = ctypes.CDLL("libcuda.so.1")

    def read(name):
        return ctypes.c_long.in_dll(library, f"null_gpu_{name}").value

    features._on_gpu.clear()
    gc.collect()
    torch.cuda.empty_cache()
    start = {name: read(name) for name in ("replays", "strays", "illegal_calls", "refusals")}
    return lambda name: read(name) - start.get(name, 0)


def gpu(acceleration, precision="bf16"):
    return Backend.on(torch.device("cuda"), precision, acceleration)


def blank_store(folder, settings, source, target, validation, rows=0):
    """Has one dataset, whose features are a file of zeros that takes no disk."""
    store, rows = Store(folder), max(rows, source + target + validation)
    with store.building(store.features("blank")) as draft:
        np.lib.format.open_memmap(draft / "logmel.npy", "w+", np.float32, (rows, settings.bands, settings.frames))
        np.save(draft / "moments.npy", np.ones((rows, 2, settings.bands)))
    with store.building(store.dataset("blank")) as draft:
        TrainingIndex(
            features="blank",
            classes=list("0123456789"),
            source="a",
            rows={"a": list(range(source)), "b": list(range(source, source + target))},
            source_labels=[0] * source,
            validation_rows=list(range(rows - validation, rows)),
            validation_labels=[0] * validation,
        ).save(draft)
    return store


def train(store, spec, seeds, accelerations=EVERY_WAY, gpus=1):
    """Runs one pack as a worker does, and returns its records and its notices."""
    parent = "pretrain-{}" if spec.kind == "adapt" else ""
    members = [
        Member(key=f"{spec.kind}-{seed}", seed=seed, parent=parent.format(seed) or None) for seed in range(seeds)
    ]
    pack = pack_of(store, "blank", spec, members, gpus, accelerations)
    notices = {notice for headway in work_on(pack) for notice in headway.notices}
    return [store.record(member.key) for member in members], notices


# Compiling takes most of the time, and these have the steps and the networks of others that are compiled.
ONLY_CAPTURED = (
    "control",
    "upper-bound",
    "MCC",
    "MMD cp-resnet",
    "pseudo-label",
    "finetune cp-resnet",
    "augmented se-trans",
)


@pytest.mark.parametrize(
    ("method", "acceleration"),
    [(method, "captured") for method in EVERY_METHOD]
    + [(method, "compiled") for method in EVERY_METHOD if method not in ONLY_CAPTURED],
)
def test_every_method_captures_replays_and_resumes(method, acceleration, counted, monkeypatch):
    def make(backend):
        return make_training(method, 0, backend)

    precision = "fp32" if method in ("AdaBN", "TENT") else "bf16"
    backend, _ = Chooser(gpu("eager", precision), [acceleration]).choose(make, {})
    monkeypatch.setattr(pack_module, "PAUSE_SECONDS", 0)
    replays_of_the_trial = counted("replays")
    first, second = open_lane(make(backend)), open_lane(make(backend))
    # The stand-in counts no accepted pseudo-label, so that method's epoch is shorter than the others'.
    steps = first.training.iterations_per_epoch
    list(itertools.islice(pack_module.train_pack([first]), steps + 2))
    load_state(second, save_state(first))
    assert (second.training.epoch, second.training.position) == (1, 2)
    *_, (last,) = pack_module.train_pack([second])
    assert last.finished and not last.diverged
    assert counted("replays") - replays_of_the_trial == 2 * steps
    assert counted("strays") == counted("illegal_calls") == 0


def scaled_by_item(x):
    return x / 2 if x.abs().max().item() > 1 else x


def branching(x):
    return x if x.sum() > 0 else -x


def drawn_on_the_host(x):
    return x * (1 + torch.rand(()))


def waiting_for_the_whole_device(x):
    torch.cuda.synchronize()
    return x


def test_a_planted_item_fails_when_stepping_down_is_forbidden(counted):
    for allowed in (["compiled"], ["captured"]):
        with pytest.raises(AccelerationError, match=f"Not {allowed[0]}"):
            Chooser(gpu("eager"), allowed).choose(with_layer(scaled_by_item), {})


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (scaled_by_item, "waits for the GPU"),
        (branching, "waits for the GPU"),
        (drawn_on_the_host, "draws a number on the host"),
        (waiting_for_the_whole_device, "captur"),
    ],
)
def test_a_step_that_cannot_be_replayed_runs_eagerly_and_leaves_the_gpu_usable(layer, reason, counted):
    backend, reasons = Chooser(gpu("eager"), ["captured", "eager"]).choose(with_layer(layer), {})
    assert backend.acceleration == "eager" and reason in reasons["captured"]
    lanes = [open_lane(with_layer(layer)(backend)), open_lane(with_layer(torch.nn.Dropout())(gpu("captured")))]
    *_, last = pack_module.train_pack(lanes)
    assert [epoch.finished for epoch in last] == [True, True]
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.parametrize("acceleration", ["compiled", "captured"])
def test_a_users_dropout_draws_as_much_as_in_the_eager_step(acceleration, counted):
    """A GPU generator's state is its seed and how far it has come, and the host keeps both."""
    lanes = [open_lane(with_layer(torch.nn.Dropout())(gpu(way))) for way in ("eager", acceleration)]
    list(pack_module.train_pack(lanes))
    eager, fast = (lane.training.stream(DEFAULT_STREAM).get_offset() for lane in lanes)
    assert fast == eager > 0


def test_twenty_seeds_of_table_1_need_little_memory_and_few_kernels(tmp_path, counted, monkeypatch):
    store = blank_store(tmp_path, FeatureSettings(), source=5_024, target=972, validation=558, rows=9_540)
    pretrainings, _ = train(store, PRETRAINING, 20)
    nodes, record = {}, CapturedLane._record

    def counting(lane, step):
        replay = record(lane, step)
        nodes[step.args[0]] = counted("nodes")
        return replay

    monkeypatch.setattr(CapturedLane, "_record", counting)
    adaptations, notices = train(store, AdaptSpec(**FULL_SIZE, adaptation="ADA", adapt={"epochs": 2}), 20)
    peaks = [max(stage.peak_gpu_bytes for stage in stages) for stages in (pretrainings, adaptations)]
    print(f"Reserved bytes: {peaks}. Graph nodes: {nodes}.")
    assert {(one.results["pack"], one.results["acceleration"]) for one in (*pretrainings, *adaptations)} == {
        (20, "compiled")
    }
    assert not notices and max(peaks) <= 8e9
    assert 4 * nodes["critic_loss"] + nodes["extractor_loss"] <= 340

    (alone,), _ = train(store, FinetuneSpec(**FULL_SIZE, finetune=FinetuneSettings(epochs=1)), 1, ["eager"])
    assert alone.peak_gpu_bytes < min(peaks), "the peak of an earlier pack was carried over"


@pytest.mark.parametrize(("megabytes", "gpus", "acceleration"), [(11_000, 1, "captured"), (8_000, 0.5, "eager")])
def test_twenty_cp_resnets_finish_on_a_small_card(megabytes, gpus, acceleration, tmp_path, counted, monkeypatch):
    monkeypatch.setenv("NULL_GPU_MEGABYTES", str(megabytes))
    settings = FeatureSettings(hop=882, drop_last_frame=True)
    store = blank_store(tmp_path, settings, source=64, target=16, validation=372, rows=8_700)
    sizes = {"features": settings, "model": {"name": "cp-resnet"}}
    spec = FinetuneSpec(**FULL_SIZE | sizes, finetune=FinetuneSettings(epochs=2))
    stages, _ = train(store, spec, 20, [acceleration], gpus)
    peak = max(stage.peak_gpu_bytes for stage in stages)
    print(f"Reserved bytes: {peak}. Waves: {[stage.results['pack'] for stage in stages]}.")
    assert [stage.results["epochs"] for stage in stages] == [2] * 20
    assert counted("refusals") == 0 and peak <= gpus * megabytes * 1e6


def test_a_corpus_twice_the_size_of_the_card_trains_and_a_worker_holds_one_cache(tmp_path, counted, monkeypatch):
    monkeypatch.setenv("NULL_GPU_MEGABYTES", "1500")
    small = blank_store(tmp_path / "small", FeatureSettings(), source=64, target=16, validation=64, rows=4_000)
    large = blank_store(tmp_path / "large", FeatureSettings(), source=64, target=16, validation=64, rows=27_200)
    (on_card,), notices = train(small, PRETRAINING, 1)
    assert not notices
    stages, (notice,) = train(large, PRETRAINING, 2)
    assert "(3.0 GB)" in notice and "reads them from the host" in notice
    assert [stage.results["acceleration"] for stage in stages] == ["compiled"] * 2
    assert stages[0].peak_gpu_bytes < on_card.peak_gpu_bytes + 50e6 and torch.cuda.memory_allocated() < 400e6
    assert counted("refusals") == 0
