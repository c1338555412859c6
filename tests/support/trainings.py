"""Small trainings on random features, for the tests of the methods and the engine."""

import copy

import numpy as np
import torch

from asc.augment.frequency_mask import FrequencyMask
from asc.augment.mixstyle import FreqMixStyle
from asc.augment.mixup import Mixup
from asc.augment.modulation import SpectrumModulation
from asc.augment.responses import ImpulseResponses
from asc.augment.shift import TimeShift
from asc.augment.specaugment import SpecAugment
from asc.engine.backend import Backend
from asc.engine.lanes import open_lane
from asc.engine.pack import train_pack
from asc.features.clips import Clips, LabelledClips
from asc.methods.adaptation.base import Domains
from asc.methods.adaptation.registry import ADAPTATIONS
from asc.methods.distillation import Distilling
from asc.methods.per_device import DeviceFinetuning
from asc.methods.semi_supervised.base import PartlyLabelled
from asc.methods.semi_supervised.registry import SEMI_SUPERVISED
from asc.methods.supervised import Finetuning, Pretraining
from asc.models.building import Blueprint
from asc.schedules import Distillation, FinetuneSettings, PretrainSettings
from asc.settings import FeatureSettings

CPU = Backend.on(torch.device("cpu"), "fp32")
FEATURES = FeatureSettings(sample_rate=16000, seconds=1.7, fft=512, hop=100, bands=48)
SMALL_FEATURES = FeatureSettings(sample_rate=16000, seconds=0.5, fft=512, hop=200, bands=20)
MODELS = {
    "kaggle": {"name": "kaggle", "width": 0.1, "hidden": 12},
    "ResNorm": {"name": "kaggle", "width": 0.1, "hidden": 12, "frequency_norm": "ResNorm"},
    "cp-resnet": {"name": "cp-resnet", "width": 1 / 32, "deltas": True},
    "cp-mobile": {"name": "cp-mobile", "width": 0.25},
    "se-trans": {"name": "se-trans", "width": 1 / 16, "frequency_norm": "RFN"},
}
CLASSES = 3
NETWORK_OF = {"CORAL": "ResNorm", "MMD": "cp-resnet", "FixMatch": "cp-resnet", "MeanTeacher": "se-trans"}
# Every registered method, and every network, at least once.
EVERY_METHOD = [
    "pretrain",
    *(f"{name} {NETWORK_OF.get(name, '')}".strip() for name in (*ADAPTATIONS.bundled, *SEMI_SUPERVISED.bundled)),
    *("augmented cp-resnet", "augmented se-trans", "finetune cp-resnet"),
    *("distilled cp-mobile", "per-device cp-mobile"),
]


def clips(count, seed, backend, shift=0.0, dtype=torch.float32, settings=FEATURES):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % CLASSES
    features = torch.randn(count, settings.bands, settings.frames, generator=generator) + shift + labels[:, None, None]
    identity = torch.tensor([0.0, 1.0, 0.0])[None, :, None].repeat(count, 1, settings.bands)
    tensors = (features.to(dtype), torch.arange(count), identity.to(dtype))
    return LabelledClips(Clips(*(tensor.to(backend.device) for tensor in tensors)), labels.to(backend.device))


def every_augmentation(source, features):
    device = source.labels.device
    return [
        ImpulseResponses(0.4, source.clips.subset(torch.arange(2 * len(source), device=device).flip(0) // 2), 2),
        SpectrumModulation(
            0.9, torch.linspace(-1, 1, 3 * features.bands, device=device).view(3, -1), np.arange(len(source)) < 20
        ),
        FreqMixStyle(0.8, 0.4),
        Mixup(0.3),
        SpecAugment(2, 2, (features.bands, features.frames)),
    ]


def task_1_augmentations(features):
    return [TimeShift(3, both_ways=True), FrequencyMask(4, features.bands, -3.0), Mixup(0.3)]


def make_training(method, seed, backend=CPU, dtype=torch.float32, source_clips=30, plugin=None, **settings):
    """`method` may be followed by the name of one of `MODELS`. `plugin` takes the place of the registry's class."""
    method, _, network = method.partition(" ")
    features = SMALL_FEATURES if "-" in network else FEATURES
    blueprint = Blueprint(MODELS[network or "kaggle"])
    model = backend.build(lambda: blueprint.build(features, CLASSES).to(dtype), seed, "model")
    source, validation, target = (
        clips(count, own, backend, shift, dtype, features)
        for count, own, shift in ((source_clips, 1, 0), (9, 2, 0), (13, 3, 0.5))
    )
    settings = {"batch": 4, "epochs": 2, "lr": 1e-3} | settings
    if method == "pretrain":
        return Pretraining(model, source, validation, PretrainSettings(**settings), backend, seed)
    if method == "augmented":
        scheduled = PretrainSettings(**{"schedule": "cosine", "warmup": 0.25, "keep": "last"} | settings)
        return Pretraining(model, source, validation, scheduled, backend, seed, every_augmentation(source, features))
    modern = {"schedule": "cosine", "warmup_steps": 3, "weight_decay": 0.01, "label_smoothing": 0.1, "keep": "last"}
    if method == "distilled":
        teacher = torch.randn(len(source), CLASSES, generator=torch.Generator().manual_seed(5), dtype=dtype)
        schedule, augmentations = (
            PretrainSettings(**modern | {"optimizer": "adamw"} | settings),
            task_1_augmentations(features),
        )
        return Distilling(model, source, validation, schedule, backend, seed, augmentations, Distillation(), teacher)
    if method == "per-device":
        places = {"a": range(len(source) - 9), "b": range(len(source) - 9, len(source))}
        schedule = PretrainSettings(**modern | {"optimizer": "sgd", "patience": None} | settings)
        return DeviceFinetuning(model, source, places, schedule, backend, seed, task_1_augmentations(features))
    if method in ("finetune", *SEMI_SUPERVISED.bundled):
        values = {"ratio": 2, "threshold": settings.pop("threshold", 0.4), "options": settings.pop("options", {})}
        tuning = FinetuneSettings(**{"decay_epochs": 1, "keep": "last"} | settings)
        if method == "finetune":
            return Finetuning(model, source, validation, tuning, backend, seed)
        # With pseudo-labels, the last 12 source clips are the unlabelled ones.
        first, last = torch.arange(len(source), device=backend.device).split([len(source) - 12, 12])
        partly = PartlyLabelled(source, target.clips, validation)
        if method == "pseudo-label":
            labelled = LabelledClips(source.clips.subset(first), source.labels[first])
            partly = PartlyLabelled(labelled, source.clips.subset(last), validation, source.labels[last].roll(1))
        return (plugin or SEMI_SUPERVISED.load(method)).from_record(values).build(model, partly, tuning, backend, seed)

    values = {"warmup": 3, "critic_hidden": 8, "tent_batch": 4} | settings
    pool = clips(51, 4, backend, 0.5, dtype, features).clips
    separate = {
        name: pool.subset(index.to(backend.device))
        for name, index in zip("bc", torch.arange(51).split(26), strict=True)
    }
    watched = {"test": [target.clips]} if method == "DANN" else {}
    labels = target.labels if method == "upper-bound" else None
    domains = Domains(source, target.clips, 1 + target.labels % 2, validation, separate, watched, labels)
    training = (plugin or ADAPTATIONS.load(method)).from_record(values).build(model, domains, backend, seed)
    training.has_user_code = plugin is not None
    for module in training.modules[1:] if dtype != torch.float32 else ():
        module.to(dtype)
    return training


class Applying(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, z):
        return self.function(z)


def with_layer(layer):
    """Returns what makes a pretraining for a backend, with a user's module or function after the extractor."""

    def make(backend):
        training = make_training("pretrain", 0, backend, keep="last")
        training.model.extractor.append(Applying(copy.deepcopy(layer)))
        training.has_user_code = True
        return training

    return make


def final_epochs(trainings, lane=open_lane):
    ended = {epoch.lane: epoch for epochs in train_pack(list(map(lane, trainings))) for epoch in epochs}
    return [ended[at] for at in range(len(trainings))]


def outcome(epoch):
    return epoch.weights | {f"predictions/{name}": tensor for name, tensor in epoch.predictions.items()}


def same_bits(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
