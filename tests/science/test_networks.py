"""CP-ResNet and SE-Trans, against their layer tables and torch's own layers."""

import math

import librosa
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from asc.errors import InputError
from asc.models.building import Blueprint
from asc.models.cp_resnet import CPResNetSettings, DampedConv2d, deltas
from asc.models.se_trans import Encoder
from asc.models.size import count_parameters
from asc.models.weights import transfer
from asc.models.wide_maps import ByProducts
from asc.settings import FeatureSettings
from sweeps.config.grid import load_study

FIELDS = [23, 31, 39, 55, 71, 87, 103, *range(135, 616, 32)]
FINE_TUNING = load_study("semi-supervised", 1).combinations[0].config.features


def network(name, features=FINE_TUNING, classes=10, **settings):
    torch.manual_seed(0)
    return Blueprint({"name": name, **settings}).build(features, classes)


def randomised(model):
    """Many convolutions start at zero, which would hide any mistake in them."""
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    return model


def test_parameter_counts():
    assert count_parameters(network("cp-resnet")) == 3_432_340
    assert count_parameters(network("cp-resnet", deltas=True)) == 3_435_540
    assert count_parameters(network("se-trans")) == 340_842


def test_cp_resnet_has_the_shapes_of_its_table_and_starts_at_the_loss_of_chance():
    model, x = network("cp-resnet"), torch.randn(2, 1, 64, 500)
    assert model.extractor.stem(x).shape == (2, 128, 31, 249)
    assert model.extractor.maps(x).shape == (2, 512, 3, 31)
    assert functional.cross_entropy(model(x), torch.tensor([0, 1])).item() == pytest.approx(math.log(10))
    blocks = [layer for layer in model.extractor.layers if hasattr(layer, "residual")]
    spreads = [own.weight.var().item() for own in (model.extractor.stem, blocks[1].residual[0], blocks[4].shortcut[0])]
    assert spreads == pytest.approx([2 / 25, 2 / (12 * 9 * 128), 2 / 256], rel=0.1)
    assert not any(block.residual[3].weight.any() for block in blocks)


def test_the_receptive_field_table():
    assert [CPResNetSettings(rho=rho).receptive_field for rho in range(23)] == FIELDS
    derived_columns = CPResNetSettings().derived_columns(FINE_TUNING)
    assert [derived_columns[f"receptive_field.{unit}"] for unit in ("frames", "bands", "seconds")] == [
        "71",
        "64",
        "1.42",
    ]


@pytest.mark.parametrize("rho", [*range(9), 22])
def test_the_receptive_field_measured_from_gradients(rho):
    extractor = network("cp-resnet", rho=rho, width=1 / 128).extractor.double().eval()
    for layer in extractor.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.ones_(layer.weight)
    # A maximum would pass the gradient to only one of the inputs that could have won.
    layers = [nn.AvgPool2d(2) if isinstance(layer, nn.MaxPool2d) else layer for layer in extractor.layers]
    x = torch.ones(1, 1, 705, 705, dtype=torch.float64, requires_grad=True)
    nn.Sequential(extractor.stem, *layers)(x)[0, 0, 22, 22].backward()
    assert [int(x.grad[0, 0].any(axis).sum()) for axis in (0, 1)] == [FIELDS[rho]] * 2


@pytest.mark.parametrize(("kernel", "taps"), [(1, [1]), (3, [0.1, 1, 0.1]), (5, [0.1, 0.55, 1, 0.55, 0.1])])
def test_damping_scales_the_frequency_taps_and_leaves_the_stored_weights(kernel, taps):
    layer = DampedConv2d(1, 1, kernel, 0.1, variance=1)
    nn.init.ones_(layer.weight)
    x = torch.zeros(1, 1, 9, 9)
    x[..., 4, 4] = 1
    response = layer(x)[0, 0]
    torch.testing.assert_close(
        response[response != 0].view(kernel, kernel), torch.tensor(taps)[:, None].float().expand(-1, kernel)
    )
    assert layer.weight.eq(1).all() and list(layer.state_dict()) == ["weight"]


def test_a_damping_of_one_is_the_undamped_network(monkeypatch):
    x = torch.randn(2, 1, 32, 40)
    undamped, damped = (randomised(network("cp-resnet", width=1 / 16, damping=damping)) for damping in (1, 0.1))
    ours, other = undamped(x), damped(x)
    monkeypatch.setattr(DampedConv2d, "forward", nn.Conv2d.forward)
    assert torch.equal(ours, undamped(x)) and torch.equal(ours, damped(x)) and not torch.allclose(ours, other)


@given(st.lists(st.integers(1, 5), min_size=5, max_size=5), st.booleans())
def test_the_convolution_by_products_has_torchs_gradients(sizes, frozen):
    x, weight = (
        torch.randn(*sizes[:4], requires_grad=True),
        torch.randn(sizes[4], sizes[1], 3, 3, requires_grad=not frozen),
    )
    outputs = ByProducts.apply(x, weight), functional.conv2d(x, weight, padding=1)
    direction = torch.randn_like(outputs[0])
    ours, theirs = ([own, *torch.autograd.grad(own, [x, weight][: 2 - frozen], direction)] for own in outputs)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_deltas_equal_librosas():
    x = torch.randn(1, 1, 4, 30)
    np.testing.assert_allclose(deltas(x), librosa.feature.delta(x.numpy(), width=5, mode="nearest"), atol=1e-5)


def test_cp_resnet_ignores_the_scale_of_the_logarithm_and_classifies_embeddings_as_it_does_maps():
    model, x = randomised(network("cp-resnet", width=1 / 16, deltas=True)).eval(), torch.randn(2, 1, 32, 40)
    torch.testing.assert_close(model(10 * x - 30), model(x), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model.classifier(model.extractor(x)), model(x), atol=1e-4, rtol=1e-4)


def test_transfer_drops_the_delta_weights_and_always_takes_a_new_head(monkeypatch):
    pretrained, x = randomised(network("cp-resnet", width=1 / 16, deltas=True)).eval(), torch.randn(2, 1, 32, 40)
    model = network("cp-resnet", width=1 / 16).eval()
    transfer(model, pretrained.state_dict())
    monkeypatch.setattr("asc.models.cp_resnet.deltas", torch.zeros_like)
    torch.testing.assert_close(model.extractor(x), pretrained.extractor(x))
    assert not model(x).any()
    with pytest.raises(
        InputError, match=r"The checkpoint does not fit(.|\n)*has shape \(8, 8, 3, 3\), not \(8, 8, 1, 1\)"
    ):
        transfer(network("cp-resnet", width=1 / 16, rho=2), pretrained.state_dict())


def test_the_encoder_equals_torchs_and_drops_what_its_mask_says():
    ours, theirs = randomised(Encoder(16, 0.1)), nn.TransformerEncoderLayer(16, 8, 32, 0.1, batch_first=True)
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    x = torch.randn(3, 16, 16)
    torch.testing.assert_close(ours(x, None), theirs.eval()(x), atol=1e-5, rtol=1e-5)
    nothing = torch.zeros(3, sum(ours.mask_sizes), dtype=torch.bool)
    torch.testing.assert_close(ours(x, nothing), theirs.norm2(theirs.norm1(x)))


def test_se_trans_pools_125_frames_into_16_tokens():
    pooling = network("se-trans").extractor.pooling
    spans = [(int(column.nonzero().min()), int(column.nonzero().max())) for column in pooling.T]
    assert spans == [(125 * i // 16, math.ceil(125 * (i + 1) / 16) - 1) for i in range(16)]
    torch.testing.assert_close(pooling.sum(0), torch.ones(16))


@given(st.sampled_from(["cp-resnet", "se-trans"]), st.integers(0, 22), st.floats(0.001, 0.1), st.integers(0, 1))
def test_the_smallest_input_is_exact_at_any_depth_and_width(name, rho, width, axis):
    sizes = list(Blueprint({"name": name}).network.plugin.smallest_input())

    def run():
        features = FeatureSettings(sample_rate=1000, seconds=(sizes[1] - 1) / 10, fft=64, hop=100, bands=sizes[0])
        return network(name, features, rho=rho, width=width)(torch.randn(2, 1, *sizes))

    assert run().shape == (2, 10)
    sizes[axis] -= 1
    with pytest.raises((RuntimeError, ValueError)):
        run()
