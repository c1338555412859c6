"""Each augmentation against its formula, one clip at a time in NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.trainings import CPU, clips, make_training
from torch.nn import functional

from asc.augment.base import Batch
from asc.augment.chain import Chain
from asc.augment.mixstyle import FreqMixStyle
from asc.augment.mixup import Mixup
from asc.augment.modulation import SpectrumModulation, colours
from asc.augment.responses import ImpulseResponses
from asc.augment.shift import TimeShift
from asc.augment.specaugment import SpecAugment
from asc.data.responses import convolved
from asc.features.clips import Clips
from asc.methods.supervised import source_loss

ORDER = np.random.default_rng(0).integers(10, size=(2_000, 4))
X = np.random.default_rng(1).normal(2, 3, (4, 1, 6, 11))


def drawn(augmentation, order=ORDER, seed=0):
    return augmentation.draw(np.random.default_rng(seed), order)


def applied(augmentation, draws, iteration, x=X):
    arguments = augmentation.arguments([torch.as_tensor(array[iteration]) for array in draws])
    return augmentation.apply(Batch(torch.as_tensor(x)), *arguments)


def test_freq_mixstyle():
    mixstyle = FreqMixStyle(0.8, 0.4)
    chosen, partners, shares = draws = drawn(mixstyle)
    assert chosen.mean() == pytest.approx(0.8, abs=0.03) and (np.sort(partners) == np.arange(4)).all()
    assert stats.kstest(shares.ravel(), "beta", (0.4, 0.4)).pvalue > 0.01
    assert (applied(mixstyle, draws, chosen.argmin()).x.numpy() == X).all()
    at = chosen.argmax()
    mean, deviation = X[:, 0].mean(axis=2), np.sqrt(X[:, 0].var(axis=2, ddof=1) + 1e-6)
    for clip, (other, share) in enumerate(zip(partners[at], shares[at], strict=True)):
        expected = (
            (X[clip, 0].T - mean[clip]) / deviation[clip] * (share * deviation[clip] + (1 - share) * deviation[other])
        )
        expected += share * mean[clip] + (1 - share) * mean[other]
        np.testing.assert_allclose(applied(mixstyle, draws, at).x[clip, 0], expected.T, atol=1e-5)


def test_mixup_blends_clips_and_losses():
    partners, shares = drawn(Mixup(0.3))
    assert stats.kstest(shares.ravel(), lambda share: 2 * stats.beta.cdf(share, 0.3, 0.3) - 1).statistic < 0.02
    partner, share = torch.tensor([2, 0, 3, 1]), torch.tensor([0.9, 0.6, 0.5, 1.0])
    model, source = make_training("pretrain", 0).model.eval(), clips(4, 0, CPU)
    x, y = source.clips.features[:, None], source.labels
    logits = model(torch.stack([own * x[at] + (1 - own) * x[partner[at]] for at, own in enumerate(share)]))
    own, other = (functional.cross_entropy(logits, labels, reduction="none") for labels in (y, y[partner]))
    expected = (share * own + (1 - share) * other).mean()
    torch.testing.assert_close(source_loss(model, x, y, None, [(Mixup.apply, (partner, share))]), expected)
    assert (np.sort(partners) == np.arange(4)).all()


@given(st.integers(1, 4), st.integers(1, 15), st.integers(0, 99))
def test_specaugment_hides_whole_stripes_within_the_clip(masks, width, seed):
    augmentation = SpecAugment(masks, width, (6, 11))
    starts, ends = draws = drawn(augmentation, ORDER[:1], seed)
    expected = np.ones((4, 6, 11), bool)
    for clip, mask in np.ndindex(4, masks):
        expected[clip, starts[0, clip, 0, mask] : ends[0, clip, 0, mask]] = False
        expected[clip, :, starts[0, clip, 1, mask] : ends[0, clip, 1, mask]] = False
    assert (applied(augmentation, draws, 0).visible[:, 0].numpy() == expected).all()
    assert (starts >= 0).all() and (ends <= np.array([[6], [11]])).all() and (ends - starts <= width).all()


def test_specaugment_draws_widths_uniformly_and_zeroes_both_standardised_channels():
    starts, ends = drawn(SpecAugment(2, 2, (64, 431)))
    assert np.bincount((ends - starts).ravel()) / starts.size == pytest.approx([1 / 3] * 3, abs=0.02)
    model, seen = make_training("pretrain cp-resnet", 0).model, []
    model.extractor.stem.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0]))
    visible = torch.rand(2, 1, 20, 41) > 0.5
    model(torch.randn(2, 1, 20, 41) + 7, None, visible)
    assert (seen[0].abs() > 1e-5).eq(visible).float().mean() > 0.999 and seen[0].shape[1] == 2


@pytest.mark.parametrize(
    ("log", "logarithm"), [("log10", np.log10), ("ln", np.log), ("dB", lambda p: 10 * np.log10(p))]
)
def test_modulation_adds_a_pairs_mean_spectrum_ratio_to_source_clips_only(log, logarithm):
    power = np.random.default_rng(0).lognormal(0, 2, (4, 6, 11))
    identity = torch.tensor([0.0, 1, 0]).double()[None, :, None].expand(4, 3, 6)
    table = colours(
        Clips(torch.tensor(logarithm(power)), torch.arange(4), identity), torch.tensor([[0, 2], [1, 3]]), log
    )
    np.testing.assert_allclose(table, logarithm(power[2:].mean(axis=2)) - logarithm(power[:2].mean(axis=2)))

    modulation = SpectrumModulation(12 / 13, table, np.arange(10) < 5)
    chosen, pair = draws = drawn(modulation)
    assert not chosen[ORDER >= 5].any() and chosen[ORDER < 5].mean() == pytest.approx(12 / 13, abs=0.02)
    at = np.flatnonzero(chosen.sum(axis=1) == 2)[0]
    for clip, change in enumerate(applied(modulation, draws, at).x.numpy() - X):
        np.testing.assert_allclose(
            change[0], np.tile(chosen[at, clip] * table[pair[at, clip]].numpy(), (11, 1)).T, atol=1e-9
        )


def test_impulse_responses_convolve_and_pick_among_a_clips_own_copies():
    audio, response = np.random.default_rng(0).normal(size=(2, 500)).astype("f")
    np.testing.assert_allclose(convolved(audio, response[:60]), np.convolve(audio, response[:60])[:500], atol=1e-4)
    copies = clips(30, 0, CPU).clips
    augmentation = ImpulseResponses(0.4, copies, 3)
    chosen, copy = draws = drawn(augmentation)
    assert (
        chosen.mean() == pytest.approx(0.4, abs=0.02)
        and (copy // 3 == ORDER).all()
        and set((copy % 3).ravel()) == {0, 1, 2}
    )
    at = np.flatnonzero(chosen.sum(axis=1) == 2)[0]
    x = applied(augmentation, draws, at, torch.zeros_like(copies.features[:4, None])).x
    assert torch.equal(x[:, 0], copies.features[copy[at]] * torch.tensor(chosen[at])[:, None, None])


def test_a_time_shift_is_circular():
    draws = drawn(TimeShift(11))
    expected = [np.roll(clip, shift, axis=-1) for clip, shift in zip(X, draws[0][0], strict=True)]
    assert (applied(TimeShift(11), draws, 0).x.numpy() == expected).all()


def test_switching_one_augmentation_leaves_the_others_draws_but_seeds_and_epochs_differ():
    def shares(seed, epoch, *others):
        training = make_training("pretrain", seed)
        chain, training.epoch = Chain(training, "pretrain", [*others, Mixup(0.3)], 4), epoch
        chain.draw_epoch(training.order)
        return chain.buffers[-1][1].tolist()

    assert shares(0, 0) == shares(0, 0, FreqMixStyle(0.8, 0.4))
    assert shares(1, 0) != shares(0, 0) != shares(0, 1)
