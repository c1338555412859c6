import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional

from asc.methods.adaptation.adversarial import Critic
from asc.models.folding import folded_conv2d
from asc.models.kaggle import KaggleSettings
from asc.models.size import count_macs, count_parameters
from asc.normalization.base import NoNormalization
from asc.settings import FeatureSettings


def test_parameter_counts():
    model = KaggleSettings().build(FeatureSettings(), 10, NoNormalization())
    assert count_parameters(model.extractor) == 934_848
    assert count_parameters(model.classifier) == 461_834
    assert count_parameters(Critic(model.embedding_size, 10, 256, conditional=False)) == 393_729
    assert count_parameters(Critic(model.embedding_size, 10, 256, conditional=True)) == 3_932_673


def test_macs_are_those_of_the_layer_table():
    convolutions = 32 * 144 * 48 * 121 + 15 * 24 * 128 * 48 * 25 + 77 * 9 * (128 + 192) * 192 + 45 * 128 * 192 * 9
    linear = 1536 * 256 + 256 * 256 + 256 * 10
    assert count_macs(
        KaggleSettings().build(FeatureSettings(), 10, NoNormalization()), 64, 431
    ) == convolutions + linear + 2 * (48 + 128 + 128)


@pytest.mark.parametrize(("pool", "size"), [(3, 1536), (2, 3200)])
def test_embedding_size(pool, size):
    model = KaggleSettings(pool=pool).build(FeatureSettings(), 7, NoNormalization())
    assert model.extractor(torch.zeros(2, 1, 64, 431)).shape == (2, size)
    assert model(torch.zeros(2, 1, 64, 431)).shape == (2, 7)


@pytest.mark.parametrize("pool", [2, 3, 4])
def test_the_smallest_input_is_exactly_the_smallest(pool):
    settings = KaggleSettings(pool=pool, width=0.05)
    extractor, (bands, frames) = (
        settings.build(FeatureSettings(), 2, NoNormalization()).extractor,
        settings.smallest_input(),
    )
    assert extractor(torch.zeros(2, 1, bands, frames)).numel()
    for shape in ((bands - 1, frames), (bands, frames - 1)):
        with pytest.raises(RuntimeError):
            extractor(torch.zeros(2, 1, *shape))


pairs = st.tuples(st.integers(1, 4), st.integers(1, 4))


@given(st.integers(1, 3), st.integers(1, 11), pairs, st.integers(0, 5), st.integers(11, 30), st.integers(11, 30))
def test_folding_changes_neither_result_nor_gradient(channels, kernel, stride, padding, height, width):
    assume(padding < kernel)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, channels, height, width, generator=generator, dtype=torch.float64)
    weight = torch.randn(3, channels, kernel, kernel, generator=generator, dtype=torch.float64, requires_grad=True)
    bias = torch.randn(3, generator=generator, dtype=torch.float64)
    folded, plain = (conv(x, weight, bias, stride, (padding, padding)) for conv in (folded_conv2d, functional.conv2d))
    torch.testing.assert_close(folded, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), weight) for y in (folded, plain)))
