"""Each method beside a plain-torch version written from the paper. In float64, so that rounding hides nothing."""

import copy
import math
from collections import Counter

import numpy as np
import pytest
import torch
from sklearn import metrics
from support.trainings import final_epochs, make_training, same_bits
from torch import nn
from torch.nn import functional

from asc.engine.training import shuffle_into, snapshot
from asc.evaluation.scores import score
from asc.methods import supervised


def plain_networks(model):
    """The layer table in its own order, ReLU before pooling, with the model's weights."""
    c1, c2, c3, c4, c5 = (layer.out_channels for layer in model.extractor if isinstance(layer, nn.Conv2d))
    g = nn.Sequential(
        *(nn.Conv2d(1, c1, 11, (2, 3), 5), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(c1)),
        *(nn.Conv2d(c1, c2, 5, (2, 3), 2), nn.ReLU(), nn.MaxPool2d(3, 2), nn.BatchNorm2d(c2)),
        *(nn.Conv2d(c2, c3, 3, 1, 1), nn.ReLU(), nn.Conv2d(c3, c4, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(c4, c5, 3), nn.ReLU(), nn.MaxPool2d(3, (1, 2)), nn.BatchNorm2d(c5), nn.Flatten()),
    ).double()
    g.load_state_dict(model.extractor.state_dict())
    first, second, last = copy.deepcopy([*model.classifier.hidden, model.classifier.output])
    return g, nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)


def assert_same_state(ours, theirs):
    torch.testing.assert_close(
        list(ours.state_dict().values()), list(theirs.state_dict().values()), atol=1e-6, rtol=1e-6
    )


@pytest.mark.parametrize(("name", "optimiser"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)])
def test_pretraining_equals_plain_torch(name, optimiser):
    training = make_training("pretrain", 0, dtype=torch.float64, optimizer=name)
    g, f = plain_networks(training.model)
    optimiser = optimiser([*g.parameters(), *f.parameters()], 1e-3)
    x, y = training.source.clips.features[:, None], training.source.labels
    losses = []
    for step, index, dropout_mask in zip(training.begin_epoch(), training.order, training.dropout_mask, strict=True):
        training.iterate(step)
        hidden = f[2:4](f[:2](g(x[index])) * dropout_mask[:, 0] / 0.75) * dropout_mask[:, 1] / 0.75
        losses.append(functional.cross_entropy(f[4](hidden), y[index]))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert_same_state(training.model, nn.Sequential(g, f))
    assert training.dropout_mask.float().mean() == pytest.approx(0.75, abs=0.06)
    assert training.end_epoch()["train_loss"] == pytest.approx(torch.stack(losses).mean().item(), rel=1e-5)


@pytest.mark.parametrize("method", ["ADA", "CADA"])
def test_adaptation_equals_plain_torch(method):
    training = make_training(method, 0, dtype=torch.float64)
    g, f = plain_networks(training.model)
    pretrained, h = copy.deepcopy(g).eval(), copy.deepcopy(training.critic.layers)
    g_optimiser, h_optimiser = (torch.optim.RMSprop(network.parameters(), 1e-3) for network in (g, h))
    x_source, y, x_target = (
        training.source.clips.features[:, None],
        training.source.labels,
        training.target.features[:, None],
    )

    def phi(z):
        return z if method == "ADA" else torch.einsum("bc,bd->bcd", f(z).softmax(1).detach(), z).flatten(1)

    iteration = 0
    for _ in range(2):
        for step, s, t in zip(training.begin_epoch(), training.source_order, training.target_order, strict=True):
            training.iterate(step)
            iteration += 1
            z = g(torch.cat([x_source[s], x_target[t]]))
            for parameter in h.parameters():
                parameter.data.clamp_(-0.01, 0.01)
            if iteration in (8, 13):
                loss, optimiser = h(phi(z[4:])).mean() + functional.cross_entropy(f(z[:4]), y[s]), g_optimiser
            else:
                loss, optimiser = h(phi(pretrained(x_source[s]))).mean() - h(phi(z[4:])).mean(), h_optimiser
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        training.end_epoch()
    assert not torch.equal(g[0].weight, pretrained[0].weight)
    assert_same_state(training.model, nn.Sequential(g, f))
    # The critic is clipped after each update, which is the same as before each use.
    for parameter in h.parameters():
        parameter.data.clamp_(-0.01, 0.01)
    assert_same_state(training.critic, h)


def test_the_papers_schedule_of_updates():
    training = make_training("ADA", 0, warmup=115, epochs=300)
    training.iterations_per_epoch, steps = 314, []
    for training.epoch in range(300):
        steps += training.draw_epoch()
    assert Counter(steps) == {"extractor_loss": 18_817, "critic_loss": 75_383}
    assert [at + 1 for at, step in enumerate(steps[:130]) if step == "extractor_loss"] == [120, 125, 130]


def test_target_clips_are_reshuffled_when_they_run_out():
    order = torch.zeros(7, 4, dtype=torch.long)
    shuffle_into(order, 13, torch.Generator().manual_seed(0))
    assert [len(set(part.flatten().tolist())) for part in order.split(3)] == [12, 12, 4]
    assert not torch.equal(order[:3], order[3:6])


def test_pretraining_keeps_the_first_best_epoch_and_stops_after_its_patience(monkeypatch):
    accuracies, seen = iter([10, 50, 50, 40, 45, 99]), []

    def scripted(model, validation, macro):
        seen.append(snapshot(model))
        return {"validation_accuracy": next(accuracies)}

    monkeypatch.setattr(supervised, "validate", scripted)
    (last,) = final_epochs([make_training("pretrain", 0, epochs=20, patience=3)])
    assert last.number == 5
    assert same_bits(last.weights, seen[1])
    assert not same_bits(last.weights, seen[2])


def test_scores_equal_scikit_learns():
    random = np.random.default_rng(0)
    probabilities, labels = random.dirichlet(np.ones(4), 200).astype("f"), random.choice(3, 200, p=[0.7, 0.2, 0.1])
    ours, predicted = score(probabilities, labels, "target"), probabilities.argmax(1)
    assert ours["accuracy"] == pytest.approx(100 * metrics.accuracy_score(labels, predicted))
    assert ours["macro_accuracy"] == pytest.approx(
        100 * metrics.recall_score(labels, predicted, labels=[0, 1, 2], average="macro")
    )
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(labels, probabilities, labels=range(4)))
    chance = score(np.full((200, 4), 0.25, "f"), labels, "target")
    assert (chance["accuracy"], chance["macro_accuracy"], chance["log_loss"]) == pytest.approx((25, 25, math.log(4)))
