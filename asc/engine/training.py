"""What a method gives the engine: one seed's state, its steps, and the order to run them in each epoch.

A step may be captured once and replayed. So it draws nothing random, reads no value back and changes no Python
state. Whatever varies comes from buffers that `draw_epoch` refills in place.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.features.clips import Clips, LabelledClips
from asc.models.network import Network

Step = Callable[[], Tensor]
"""Updates weights once and returns its loss."""
Weights = dict[str, Tensor]
DEFAULT_STREAM = "default"
"""Stands in for torch's default generator, so steps draw from it as they go."""


class Training(ABC):
    """One seed of one method."""

    model: Network
    steps: dict[str, Step]
    """By the name under which their loss is logged."""
    modules: list[nn.Module]
    optimisers: list[Optimiser]

    draws_randomly = False
    """Whether its steps use torch's default generator, as users' code may."""

    def __init__(self, backend: Backend, seed: int, iterations_per_epoch: int, epochs: int) -> None:
        self.backend, self.iterations_per_epoch, self.epochs = backend, iterations_per_epoch, epochs
        self.seed, self.epoch = seed, 0
        self.streams: dict[str, torch.Generator] = {}
        self.diverged = False
        self._cursor = torch.zeros(1, dtype=torch.long, device=backend.device)
        self.loss_sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=backend.device))
        self.schedule: Sequence[str] = ()
        """Empty between epochs."""
        self.position = 0
        self.streams_at_epoch_start: Weights = {}

    @abstractmethod
    def draw_epoch(self) -> Sequence[str]:
        """Refill the buffers, and name the step of each iteration."""

    @abstractmethod
    def review_epoch(self) -> dict[str, float]:
        """Validate, and return what is to be logged beside the losses."""

    @abstractmethod
    def weights(self) -> Weights | None:
        """The weights to keep, or None if divergence left none."""

    def predictions(self) -> Weights:
        """Class probabilities to store for the epoch that has just ended, by the name of their set of clips."""
        return {}

    def extra_state(self) -> Weights:
        """What a checkpoint needs beside the modules, optimisers and streams."""
        return {}

    def load_extra_state(self, state: Weights) -> None:
        return

    @property
    def steps_left(self) -> int:
        """In this epoch."""
        return len(self.schedule) - self.position

    @property
    def finished(self) -> bool:
        return self.diverged or self.epoch == self.epochs

    def stream(self, name: str) -> torch.Generator:
        """The seed's random stream of this name."""
        if name not in self.streams:
            self.streams[name] = self.backend.generator(self.seed, name)
        return self.streams[name]

    def stream_states(self) -> Weights:
        return {name: generator.get_state() for name, generator in self.streams.items()}

    def buffer(self, *shape: int, dtype: torch.dtype = torch.long) -> Tensor:
        """One entry of this shape for each iteration of an epoch."""
        buffer = torch.zeros(self.iterations_per_epoch, *shape, dtype=dtype, device=self.backend.device)
        self.backend.allow_any_length(buffer)
        return buffer

    def takes_batches_of(self, *sets: Clips | LabelledClips) -> None:
        """Names the clips that steps read, so that another number of them does not compile the steps again."""
        for clips in sets:
            self.backend.allow_any_length(*clips.tensors)

    def current(self, buffer: Tensor) -> Tensor:
        return buffer.index_select(0, self._cursor)[0]

    def epochs_done(self) -> Tensor:
        """Before each iteration of this epoch, as a fraction. On the CPU."""
        return self.epoch + torch.arange(self.iterations_per_epoch) / self.iterations_per_epoch

    def descend(self, optimiser: Optimiser, loss: Callable[[], Tensor]) -> Tensor:
        """Makes one update. `loss` takes its own batch, so that the compiler can fuse the two."""
        value = self.backend.evaluate(loss)
        value.backward()
        optimiser.step()
        return value

    def iterate(self, name: str) -> None:
        self.loss_sums[name].add_(self.steps[name]().detach())
        self._cursor.add_(1)

    def rewind(self) -> None:
        for tensor in (self._cursor, *self.loss_sums.values()):
            tensor.zero_()

    def begin_epoch(self) -> Sequence[str]:
        self.rewind()
        self.streams_at_epoch_start = {
            name: state for name, state in self.stream_states().items() if name != DEFAULT_STREAM
        }
        self.schedule = self.draw_epoch()
        return self.schedule

    def seek(self, position: int) -> None:
        self.position = position
        self._cursor.fill_(position)

    def end_epoch(self) -> dict[str, float]:
        self.epoch += 1
        means = {name: self.loss_sums[name].item() / count for name, count in Counter(self.schedule).items()}
        self.schedule, self.position = (), 0
        self.diverged = not all(map(math.isfinite, means.values()))
        return {} if self.diverged else means | self.review_epoch()


def snapshot(module: nn.Module) -> Weights:
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in module.state_dict().items()}


def shuffle_into(order: Tensor, clips: int, generator: torch.Generator) -> None:
    """Fill iterations × batch with clip numbers: whole batches of one shuffle, then of the next."""
    batch = order.shape[1]
    for batches in order.split(clips // batch):
        shuffle = torch.randperm(clips, generator=generator, device=order.device)
        batches.copy_(shuffle[: batches.numel()].view_as(batches))
