"""Each loss, transform and rule against values worked out another way."""

import copy
import math

import librosa
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import cdist, pdist
from support.trainings import final_epochs, make_training, same_bits
from torch import nn
from torch.nn import functional

from asc.augment.base import Batch
from asc.augment.chain import augmented
from asc.engine.training import snapshot
from asc.evaluation import rules
from asc.evaluation.registry import RULES
from asc.features.correction import Correction
from asc.features.logmel import LogMel
from asc.methods import supervised
from asc.methods.adaptation.coral import CORAL
from asc.methods.adaptation.dann import DANN
from asc.methods.adaptation.mcc import MCC
from asc.methods.adaptation.mmd import MMD
from asc.methods.semi_supervised.pseudo_labels import pseudo_labels, with_pseudo_labels
from asc.models.network import batch_norms
from asc.models.weights import load_for_device
from asc.normalization.frequency import ResNormLayer, RFNLayer
from asc.normalization.treatment import Treatment
from asc.schedules import FinetuneSettings
from asc.settings import FeatureSettings
from sweeps.config.grid import load_study

PAPER = load_study("semi-supervised", 1).combinations[-1].config


def embeddings(seed, clips=5, size=7):
    return np.random.default_rng(seed).normal([[[0]], [[1]]], [[[1]], [[2]]], (2, clips, size))


def gap(kind, source, target):
    return kind(1.0).gap(torch.tensor(source), torch.tensor(target), None, None).item()


def assert_same_state(ours, theirs):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=1e-5)


@given(st.integers(0, 99), st.integers(2, 9), st.integers(2, 40))
def test_coral_and_mmd(seed, clips, size):
    source, target = embeddings(seed, clips, size)
    distance = np.linalg.norm(np.cov(source.T) - np.cov(target.T)) ** 2
    assert gap(CORAL, source, target) == pytest.approx(distance / (4 * size**2))
    bandwidth = pdist(np.concatenate([source, target]), "sqeuclidean").mean()

    def kernel(a, b):
        return sum(np.exp(-cdist(a, b, "sqeuclidean") / (2.0**j * bandwidth)) for j in range(-2, 3)).mean()

    assert gap(MMD, source, target) == pytest.approx(
        kernel(source, source) + kernel(target, target) - 2 * kernel(source, target)
    )
    assert gap(MMD, 0 * source, 0 * source) == 0


@given(st.integers(0, 99), st.integers(1, 9), st.integers(2, 6))
def test_mcc_follows_the_equations_of_its_paper(seed, clips, classes):
    logits = np.random.default_rng(seed).normal(0, 4, (clips, classes))
    probabilities = special.softmax(logits / 2.5, axis=1)
    sureness = 1 + np.exp(-stats.entropy(probabilities, axis=1))
    confusion = probabilities.T @ np.diag(clips * sureness / sureness.sum()) @ probabilities
    confusion /= confusion.sum(axis=1, keepdims=True)
    expected = (confusion.sum() - np.trace(confusion)) / classes
    assert MCC(1.0, 2.5).gap(None, None, torch.tensor(logits), None).item() == pytest.approx(expected)
    assert MCC(1.0, 2.5).gap(None, None, 1e4 * torch.eye(classes)[:1], None).item() == 0


@pytest.mark.parametrize(("progress", "gamma"), [(0, 0), (0.1, 0.462117), (1, 0.999909)])
def test_dann_trains_its_classifier_and_reverses_the_extractors_gradient(progress, gamma):
    method, z = DANN(1.0, 7, 4).double(), torch.tensor(embeddings(0), requires_grad=True)
    plain = functional.binary_cross_entropy(
        method.domain_classifier(z).sigmoid(), torch.arange(2).double().view(2, 1, 1).expand(2, 5, 1)
    )
    ours = method.gap(*z, None, torch.tensor(progress))
    expected, found = (torch.autograd.grad(loss, [z, *method.parameters()]) for loss in (plain, ours))
    assert ours.item() == pytest.approx(plain.item())
    torch.testing.assert_close(list(found), [-gamma * expected[0], *expected[1:]], atol=1e-6, rtol=1e-5)


def test_a_joint_method_trains_the_whole_network_on_its_weighted_sum():
    training = make_training("CORAL", 0, dtype=torch.float64, weight=50)
    model = copy.deepcopy(training.model)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for step, s, t, dropout_mask in zip(
        training.begin_epoch(), training.source_order, training.target_order, training.dropout_mask, strict=True
    ):
        training.iterate(step)
        z = model.extractor(torch.cat([training.source.clips.features[s], training.target.features[t]])[:, None])
        loss = functional.cross_entropy(model.classifier(z, dropout_mask)[:4], training.source.labels[s])
        optimiser.zero_grad()
        (loss + 50 * (z[:4].T.cov() - z[4:].T.cov()).square().sum() / (4 * z.shape[1] ** 2)).backward()
        optimiser.step()
    assert_same_state(training.model, model)


def batches_of(training):
    """Runs a per-domain method, and gives each domain's batches of clip numbers."""
    for _ in range(training.epochs):
        schedule = training.begin_epoch()
        yield training.order[: len(schedule)].clone()
        for step in schedule:
            training.iterate(step)
        training.end_epoch()


def test_adabn_equals_torchs_cumulative_average_and_keeps_one_set_per_domain():
    training = make_training("AdaBN", 0)
    start, device_model = copy.deepcopy(training.model), copy.deepcopy(training.model)
    orders = list(batches_of(training))
    assert [sorted(set(order.flatten().tolist())) for order in orders] == [list(range(26)), list(range(26, 51))]
    for device, order in zip("bc", orders, strict=True):
        model = copy.deepcopy(start)
        torch.optim.swa_utils.update_bn([training.clips.batch(index) for index in order], model)
        load_for_device(device_model, training.weights(), device, "a")
        torch.testing.assert_close(
            *({k: v for k, v in own.state_dict().items() if "tracked" not in k} for own in (device_model, model))
        )
    load_for_device(device_model, training.weights(), "a", "a")
    assert same_bits(device_model.state_dict(), start.state_dict())


def test_tent_predicts_before_each_step_and_starts_each_domain_afresh():
    training = make_training("TENT", 0, dtype=torch.float64, tent_lr=0.05)
    start, expected = copy.deepcopy(training.model), {}
    for order in batches_of(training):
        assert order.flatten().tolist() != sorted(order.flatten().tolist())
        model = copy.deepcopy(start)
        optimiser = torch.optim.Adam([own for norm in batch_norms(model) for own in (norm.weight, norm.bias)], 0.05)
        for index in order:
            distribution = torch.distributions.Categorical(logits=model(training.clips.batch(index)))
            expected = dict(zip(index.tolist(), distribution.probs.detach(), strict=True)) | expected
            optimiser.zero_grad()
            distribution.entropy().mean().backward()
            optimiser.step()
    torch.testing.assert_close(training.predictions()["test"], torch.stack([expected[clip] for clip in range(51)]))


def test_frequency_norms_equal_torchs_instance_and_layer_norms():
    x = 3 * torch.randn(2, 3, 5, 7) + 1
    by_band = functional.instance_norm(x.transpose(1, 2), eps=1e-5).transpose(1, 2)
    torch.testing.assert_close(ResNormLayer(0.1)(x), 0.1 * x + by_band)
    torch.testing.assert_close(RFNLayer(0.3)(x), 0.3 * functional.layer_norm(x, x.shape[1:]) + 0.7 * by_band)
    places = [type(layer) for layer in make_training("pretrain ResNorm", 0).model.extractor]
    assert (
        places[0] is ResNormLayer
        and [places[at - 1] for at, kind in enumerate(places) if at and kind is ResNormLayer] == [nn.BatchNorm2d] * 3
    )


def test_method_2s_features_equal_librosas():
    audio = (np.random.default_rng(0).normal(0, 0.1, 441_000) * np.linspace(1, 0, 441_000) ** 6).astype("f")

    def mel(**options):
        return librosa.feature.melspectrogram(y=audio, sr=44_100, n_fft=2_048, n_mels=64, fmin=10, **options)

    tuning = librosa.power_to_db(mel(hop_length=882, win_length=1_764, window="hann", pad_mode="constant", power=1))
    assert np.ptp(tuning) == pytest.approx(80)
    np.testing.assert_allclose(LogMel(PAPER.features)(audio), tuning[:, :500], atol=1e-2)
    before = np.log10(mel(hop_length=1_024, window="hamming", pad_mode="reflect", power=2) + 1e-10)
    assert before.shape == (64, 431)
    np.testing.assert_allclose(LogMel(PAPER.pretraining_features)(audio), before, atol=1e-3)


@pytest.mark.parametrize("power", [1, 2])
def test_spectrum_correction_scales_each_stft_bin_before_the_mel_bank(power):
    settings = FeatureSettings(sample_rate=8_000, seconds=1, fft=256, hop=128, bands=16, power=power)
    log_mel, audio = LogMel(settings), np.random.default_rng(0).normal(size=(3, 2, 8_000)).astype("f")
    audio[1], audio[2] = np.diff(audio[1], prepend=0), 0.1 * audio[2]
    magnitudes = np.abs(librosa.stft(audio, n_fft=256, hop_length=128, window="hamming", pad_mode="reflect"))
    means = dict(zip("abc", np.log(magnitudes).mean(axis=(1, 3)), strict=True))
    spectra = {
        device: np.array([log_mel.log_spectrum(clip) for clip in own]) for device, own in zip("abc", audio, strict=True)
    }

    def gains(normalization, setting, pairs=None):
        fitted = Correction.fit(spectra, pairs or {}, "a", Treatment(normalization=normalization, setting=setting))
        return np.array([fitted.log_gain(device) for device in ("a", "b", "unseen")])

    shared, middle = (means["b"] + means["c"]) / 2, sum(means.values()) / 3
    np.testing.assert_allclose(
        gains("SC", "dependent"), means["a"] - np.array([means["a"], means["b"], shared]), atol=1e-4
    )
    np.testing.assert_allclose(
        gains("SC-mean", "independent"), middle - np.array([means["a"], shared, shared]), atol=1e-4
    )
    np.testing.assert_allclose(gains("SC", "dependent", {"b": [(1, 0)]})[1], spectra["a"][1] - spectra["b"][0])
    corrected = (np.exp(means["a"] - means["b"])[:, None] * magnitudes[1, 0]) ** power
    expected = np.log(librosa.filters.mel(sr=8_000, n_fft=256, n_mels=16, htk=True) @ corrected)
    np.testing.assert_allclose(log_mel(audio[1, 0], gains("SC", "dependent")[1]), expected, atol=1e-3)


def test_the_papers_schedules():
    rates = [PAPER.pretrain.rate(epoch) for epoch in (0, 2.5, 10, 32.5, 55, 100)]
    assert rates == pytest.approx([0, 0.00025, 0.001, 0.0005 * (1 + math.sqrt(0.5)), 0.0005, 0])
    assert [FinetuneSettings().rate(epoch) for epoch in (0, 1.99, 2, 19.5)] == pytest.approx(
        [1e-3, 1e-3, 9e-4, 1e-3 * 0.9**9]
    )


def test_fine_tuning_follows_torchs_step_schedule():
    training = make_training("finetune", 0, dtype=torch.float64, epochs=3, decay=0.5)
    model = copy.deepcopy(training.model)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)
    for _ in range(3):
        for step, index, dropout_mask in zip(
            training.begin_epoch(), training.order, training.dropout_mask, strict=True
        ):
            training.iterate(step)
            optimiser.zero_grad()
            functional.cross_entropy(
                model(training.source.clips.batch(index), dropout_mask), training.source.labels[index]
            ).backward()
            optimiser.step()
        training.end_epoch()
        schedule.step()
    assert_same_state(training.model, model)


def test_fine_tuning_keeps_the_later_of_its_best_epochs(monkeypatch):
    scores, seen = iter([10, 50, 50, 40, 45, 99]), []

    def scripted(model, validation, macro):
        seen.append(snapshot(model))
        return {"validation_accuracy": 0, "validation_macro_accuracy": next(scores)}

    monkeypatch.setattr(supervised, "validate", scripted)
    (last,) = final_epochs([make_training("finetune", 0, epochs=20, patience=2, keep="best")])
    assert last.number == 5 and same_bits(last.weights, seen[2])


def test_pseudo_labels_join_the_true_ones_if_confident_enough():
    training = make_training("FixMatch", 0)
    labels = pseudo_labels(torch.tensor([[0.5, 0.5, 0], [0.125, 0.125, 0.75], [0, 1, 0]]), 0.75)
    joined = with_pseudo_labels(training.source, training.unlabelled, labels)
    assert joined.labels.tolist() == [*training.source.labels.tolist(), 2, 1]
    assert joined.clips.rows[30:].tolist() == [1, 2]


@pytest.mark.parametrize("method", ["FixMatch", "MeanTeacher"])
def test_consistency_methods_equal_plain_torch(method):
    training = make_training(method, 0, dtype=torch.float64, epochs=8, threshold=0.39)
    student, teacher = copy.deepcopy(training.model), copy.deepcopy(training.model)
    optimiser, accepted = torch.optim.Adam(student.parameters(), 1e-3), []
    for step, name in enumerate(training.begin_epoch()):
        x, y = training.source.clips.batch(training.order[step]), training.source.labels[training.order[step]]
        u, dropout_mask = training.unlabelled.batch(training.unlabelled_order[step]), training.view_dropout_mask[step]
        clips = u if method == "FixMatch" else torch.cat([x, u])
        first, second = (augmented(Batch(clips), view.current()) for view in training.views)
        assert len(u) == 2 * len(x) and not torch.equal(first.x, second.x)
        first, second = (
            view.x if view.visible is None else view.x.where(view.visible, view.x.mean((2, 3), True))
            for view in (first, second)
        )
        if method == "FixMatch":
            logits = student(torch.cat([x, first, second]), torch.cat([training.dropout_mask[step], *dropout_mask]))
            sure = [(at, int(p.argmax())) for at, p in enumerate(logits[4:12].softmax(1)) if p.max() >= 0.39]
            extra = sum(-logits[12 + at].log_softmax(0)[label] for at, label in sure) / 8
            accepted.append(len(sure))
        else:
            logits = student(first, dropout_mask[0])
            error = (logits.softmax(1) - teacher(second, dropout_mask[1]).softmax(1).detach()).square().mean()
            extra = 100 * math.exp(-5 * (1 - step / 14) ** 2) * error
        optimiser.zero_grad()
        (functional.cross_entropy(logits[:4], y) + extra).backward()
        optimiser.step()
        for own, new in zip(teacher.parameters(), student.parameters(), strict=True):
            own.data = (step * own.data + new.data) / (step + 1)
        training.iterate(name)
    assert method == "MeanTeacher" or 0 < sum(accepted) < 56
    assert_same_state(training.kept, student if method == "FixMatch" else teacher)


@given(st.integers(0, 99), st.integers(2, 12))
def test_label_free_scores(seed, clips):
    p = np.random.default_rng(seed).dirichlet([0.3] * 4, clips).astype("f")
    similarity = (1 - cdist(p, p, "cosine")) / 0.05
    density = np.mean([stats.entropy(special.softmax(np.delete(row, at))) for at, row in enumerate(similarity)])
    mean_entropy = stats.entropy(p, axis=1).mean()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rules, "SND_ROWS", 5)
        scores = [RULES.load(rule)().score(p, None) for rule in ("entropy", "IM", "SND")]
    assert scores == pytest.approx([mean_entropy, stats.entropy(p.mean(axis=0)) - mean_entropy, density], abs=1e-4)
    assert (
        RULES.load("entropy")().score_of_divergence(4) >= scores[0]
        and RULES.load("IM")().score_of_divergence(4) <= scores[1] + 1e-6
        and RULES.load("SND")().score_of_divergence(4) <= scores[2]
    )


def test_each_rule_chooses_its_own_epoch():
    unsure, collapsed, varied = [[0.6, 0.4], [0.4, 0.6]], [[1, 0], [1, 0]], [[0.1, 0.9], [0.9, 0.1]]
    epochs = np.array([unsure, collapsed, varied, unsure, np.full((2, 2), np.nan)], "f")
    assert [RULES.load(rule)().best_epoch(epochs, None) for rule in ("entropy", "IM")] == [1, 2]
    assert [RULES.load("oracle")().best_epoch(epochs, np.array(labels)) for labels in ([0, 1], [1, -1])] == [3, 2]
    assert RULES.load("IM")().best_epoch(epochs[4:], None) is None


def test_fixmatchs_masks_hide_up_to_their_share_of_each_axis():
    training = make_training("FixMatch", 0)
    training.begin_epoch()
    strong = augmented(Batch(training.unlabelled_batch()), training.views[1].current())
    bands, frames = strong.x.shape[2:]
    hidden_bands, hidden_frames = ((~strong.visible.any(axis)).sum((1, 2)) for axis in (3, 2))
    # There are two masks, each of up to a fifth.
    assert 4 < hidden_bands.max() <= 2 * math.ceil(bands / 5) and frames / 10 < hidden_frames.max() <= 2 * math.ceil(
        frames / 5
    )
