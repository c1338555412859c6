"""Fine-tunes a copy of a general network on each device's labelled clips, as DCASE 2025's Task 1 baseline does."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from asc.augment.base import Augmentation
from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.engine.training import Loss, Weights, snapshot
from asc.features.clips import LabelledClips
from asc.methods.supervised import Pretraining
from asc.models.network import Network
from asc.models.weights import DOMAIN_MARK
from asc.schedules import SupervisedSettings


class DeviceFinetuning(Pretraining):
    """An epoch is a pass over each device's clips in turn. Each device has its own network, optimiser and schedule."""

    name = "per device"

    def __init__(
        self,
        general: Network,
        source: LabelledClips,
        places: Mapping[str, Sequence[int]],
        settings: SupervisedSettings,
        backend: Backend,
        seed: int,
        augmentations: Sequence[Augmentation],
    ) -> None:
        """`places` says which of the clips of `source` are each device's."""
        self.batches = [max(1, len(clips) // settings.batch) for clips in places.values()]
        super().__init__(general, source, source, settings, backend, seed, augmentations, sum(self.batches))
        self.places = [torch.tensor(clips, device=backend.device) for clips in places.values()]
        self.copies = {device: copy.deepcopy(general) for device in places}
        self.modules += self.copies.values()
        self.optimisers = [self.make_optimiser(model.parameters()) for model in self.copies.values()]
        self.steps = {
            name: partial(self.step_of, optimiser, partial(self.loss_of, model))
            for name, optimiser, model in zip(
                _step_names(list(places)), self.optimisers, self.copies.values(), strict=True
            )
        }

    def step_of(self, optimiser: Optimiser, loss: Callable[[], Loss]) -> Tensor:
        self.rate.copy_(self.current(self.rates))
        return self.descend(optimiser, loss)

    def draw_batches(self) -> Sequence[str]:
        for order, places in zip(self.order.split(self.batches), self.places, strict=True):
            shuffle = torch.randperm(len(places), generator=self.batch_stream, device=places.device)
            # A device with fewer clips than a batch repeats some.
            order.copy_(places[shuffle[torch.arange(order.numel(), device=places.device) % len(places)]].view_as(order))
        self.rates.copy_(
            torch.tensor([rate for steps in self.batches for rate in self.settings.rates(self.epoch, steps)])
        )
        return [name for name, steps in zip(self.steps, self.batches, strict=True) for _ in range(steps)]

    def review_epoch(self) -> dict[str, float]:
        return {}

    def latest_weights(self) -> Weights | None:
        """The general network stays as it was, for the devices that have no training clips."""
        if self.diverged:
            return None
        return snapshot(self.model) | {
            f"{name}{DOMAIN_MARK}{device}": tensor
            for device, model in self.copies.items()
            for name, tensor in snapshot(model).items()
        }


def _step_names(devices: list[str]) -> list[str]:
    """A device is named by its number if MLflow could not take its name."""
    plain = all(re.fullmatch(r"\w{1,50}", device, re.ASCII) for device in devices)
    return [f"device_{device if plain else number}_loss" for number, device in enumerate(devices, 1)]
