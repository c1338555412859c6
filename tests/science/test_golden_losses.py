"""Pins the numbers of every method, network and augmentation, so that stored stages are not reused after they change.

If a change is meant, raise the `version` of the plug-in, or of the stage in `trainables/specs.py`. Then write the new
numbers with `PYTHONPATH=tests python tests/science/test_golden_losses.py`.
"""

import json
from pathlib import Path

import pytest
import torch
from support.trainings import EVERY_METHOD, MODELS, final_epochs, make_training, outcome

from asc.augment.registry import AUGMENTATIONS
from asc.models.registry import NETWORKS

GOLDEN = Path(__file__).with_name("golden_losses.json")


def numbers_of(method):
    """The last epoch's losses, and the size of what it ends with. In float64, processors round alike."""
    torch.set_default_dtype(torch.float64)
    try:
        training, generator = make_training(method, 0, dtype=torch.float64), torch.Generator().manual_seed(0)
        # Weights that start at zero put units right on a ReLU's corner, where rounding decides the gradient.
        for parameter in training.model.parameters():
            parameter.data += 0.01 * torch.rand(parameter.shape, generator=generator)
        (epoch,) = final_epochs([training])
    finally:
        torch.set_default_dtype(torch.float32)
    losses = {name: value for name, value in epoch.metrics.items() if name.endswith("loss")}
    return losses | {"size": sum(float(tensor.double().abs().sum()) for tensor in outcome(epoch).values())}


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_training_keeps_its_numbers(method):
    assert numbers_of(method) == pytest.approx(json.loads(GOLDEN.read_text())[method], rel=1e-4)


def test_every_network_and_augmentation_is_pinned():
    pinned = {MODELS[method.partition(" ")[2] or "kaggle"]["name"] for method in EVERY_METHOD}
    assert pinned == set(NETWORKS.bundled)
    chains = [make_training(method, 0).chain for method in ("augmented", "distilled cp-mobile")]
    modules = {type(augmentation).__module__ for chain in chains for augmentation in chain.augmentations}
    assert modules == {plugin.__module__ for _, plugin in AUGMENTATIONS}


if __name__ == "__main__":
    GOLDEN.write_text(json.dumps({method: numbers_of(method) for method in EVERY_METHOD}, indent=1) + "\n")
