"""An ordinary `nn.Module` as a network."""

import pytest
import torch
from support.trainings import CPU, FEATURES, clips, final_epochs
from torch import nn

from asc.errors import InputError
from asc.methods.adaptation.base import Domains
from asc.methods.adaptation.registry import ADAPTATIONS
from asc.models.user_network import UserNetworkSettings
from asc.models.weights import load_for_device, transfer
from asc.normalization.base import NoNormalization


class Parts(nn.Module):
    def __init__(self, classes):
        super().__init__()
        pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        self.extractor = nn.Sequential(nn.Conv2d(1, 6, 5, 4), nn.BatchNorm2d(6), nn.ReLU(), *pooling)
        self.classifier = nn.Linear(6, classes)


class Joined(Parts):
    def forward(self, x):
        return self.classifier(self.extractor(x))


class Scaling(Parts):
    def forward(self, x):
        return self.classifier(self.extractor(x / 10)) * 2


class ConvolutionalHead(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 6, 5, 4), nn.BatchNorm2d(6), nn.ReLU())
        self.to_classes, self.norm = nn.Conv2d(6, classes, 1), nn.BatchNorm2d(classes)

    def forward(self, x):
        return self.norm(self.to_classes(self.body(x))).amax((2, 3))


def built(module_class, classes=3, seed=0):
    settings = UserNetworkSettings.around(module_class)()
    return CPU.build(lambda: settings.build(FEATURES, classes, NoNormalization()), seed, "model")


@pytest.mark.parametrize("module_class", [Joined, Scaling, ConvolutionalHead])
def test_a_network_gives_the_logits_of_its_own_forward_and_keeps_its_weights_names(module_class):
    network, original, x = built(module_class).eval(), module_class(3).eval(), torch.randn(2, 1, 48, 273)
    original.load_state_dict(network.state_dict())
    z, logits = network.outputs(x)
    torch.testing.assert_close(logits, original(x))
    assert z.shape == (2, 6) == (2, network.embedding_size)


def test_only_a_forward_with_logic_of_its_own_changes_the_key():
    hashed = [UserNetworkSettings.around(module_class)().hashed() for module_class in (Parts, Joined, Scaling)]
    assert hashed == [{}, {}, {"runs_forward": True}]


@pytest.mark.parametrize(("method", "changed"), [("CADA", "body.0.weight"), ("AdaBN", "body.1.running_mean")])
def test_a_convolutional_head_stays_frozen_while_the_rest_adapts(method, changed):
    network, target = built(ConvolutionalHead), clips(12, 1, CPU, shift=1).clips
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    domains = Domains(clips(24, 0, CPU), target, torch.ones(12), clips(3, 2, CPU), {"target": target})
    plugin = ADAPTATIONS.load(method).from_record({"batch": 4, "epochs": 1, "warmup": 0})
    load_for_device(network, final_epochs([plugin.build(network, domains, CPU, 0)])[0].weights, "b", "a")
    after = network.state_dict()
    assert not torch.equal(after[changed], before[changed])
    assert all(torch.equal(after[name], before[name]) for name in ("to_classes.weight", "norm.weight"))


def test_a_transfer_takes_the_body_and_leaves_the_whole_head():
    pretrained, network = built(ConvolutionalHead, classes=10, seed=1).state_dict(), built(ConvolutionalHead)
    transfer(network, pretrained)
    assert torch.equal(network.state_dict()["body.0.weight"], pretrained["body.0.weight"])


def test_logits_of_the_wrong_shape_are_named():
    with pytest.raises(InputError, match=r"shape \(2, 7\), and should return \(2, 3\)"):
        built(lambda: Scaling(7))
