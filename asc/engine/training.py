"""What a method gives the engine: one seed's state, its steps, and the order to run them in each epoch.

A step may be captured once and replayed. So it draws nothing random, reads no value back and changes no Python
state. Whatever varies comes from buffers that `draw_epoch` refills in place.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from asc.engine.backend import Backend
from asc.engine.optimiser import Optimiser
from asc.features.clips import Clips, LabelledClips
from asc.models.network import Network

Loss = Tensor | Mapping[str, Tensor]
"""A loss, or a mapping that holds it as `loss` beside further terms to log."""
Step = Callable[[], Tensor]
"""A step updates the weights once, and returns its loss."""
Weights = dict[str, Tensor]
DEFAULT_STREAM = "default"
"""This stream stands in for torch's default generator, so steps draw from it as they go."""
TERM_NAME = re.compile(r"(?!(epoch|time|train_loss|validation_.*)$)[A-Za-z][A-Za-z0-9_]{0,99}")


class EagerOnly(RuntimeError):
    """A training raises this if it is made for a backend that compiles or captures, and cannot be run so."""


class Training(ABC):
    """One seed of one method, from its first step to its last. The engine runs it, alone or in a pack."""

    model: Network
    steps: dict[str, Step]
    """Its steps, each by the name under which its loss is logged."""
    modules: list[nn.Module]
    """Every module whose state a checkpoint must hold."""
    optimisers: list[Optimiser]
    has_user_code = False
    """A user's code may draw from torch's default generator, and may keep state in plain attributes."""

    def __init__(self, backend: Backend, seed: int, iterations_per_epoch: int, epochs: int) -> None:
        self.backend, self.iterations_per_epoch, self.epochs = backend, iterations_per_epoch, epochs
        self.seed, self.epoch = seed, 0
        self.streams: dict[str, torch.Generator] = {}
        self.diverged = False
        self._cursor = torch.zeros(1, dtype=torch.long, device=backend.device)
        self.loss_sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=backend.device))
        self.term_sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, device=backend.device))
        """For each logged term, its sum in this epoch and the number of its values."""
        self.schedule: Sequence[str] = ()
        """The name of each iteration's step in this epoch. It is empty between epochs."""
        self.position = 0
        self.streams_at_epoch_start: Weights = {}

    @abstractmethod
    def draw_epoch(self) -> Sequence[str]:
        """Refills the buffers, and returns the name of each iteration's step."""

    @abstractmethod
    def review_epoch(self) -> dict[str, float]:
        """Validates, and returns what is to be logged beside the losses."""

    @abstractmethod
    def weights(self) -> Weights | None:
        """Returns the weights to keep, or None if divergence left none."""

    def latest_weights(self) -> Weights | None:
        """Returns the weights as they are now, even if an earlier epoch's are the ones to keep."""
        return self.weights()

    def predictions(self) -> Weights:
        """Returns the class probabilities to store for the epoch that has just ended, by their set of clips."""
        return {}

    def extra_state(self) -> Weights:
        """Returns what a checkpoint needs beside the modules, optimisers and streams."""
        return {}

    def load_extra_state(self, state: Weights) -> None:
        return

    @property
    def steps_left(self) -> int:
        """The number of steps that this epoch has yet to run."""
        return len(self.schedule) - self.position

    @property
    def finished(self) -> bool:
        return self.diverged or self.epoch >= self.epochs

    def stream(self, name: str) -> torch.Generator:
        """Returns the seed's random stream of this name."""
        if name not in self.streams:
            self.streams[name] = self.backend.generator(self.seed, name)
        return self.streams[name]

    def stream_states(self) -> Weights:
        return {name: generator.get_state() for name, generator in self.streams.items()}

    def buffer(self, *shape: int, dtype: torch.dtype = torch.long) -> Tensor:
        """Returns a new tensor with one entry of this shape for each iteration of an epoch."""
        buffer = torch.zeros(self.iterations_per_epoch, *shape, dtype=dtype, device=self.backend.device)
        self.backend.allow_any_length(buffer)
        return buffer

    def takes_batches_of(self, *sets: Clips | LabelledClips) -> None:
        """Names the clips that steps read, so that another number of them does not compile the steps again."""
        for clips in sets:
            self.backend.allow_any_length(*clips.tensors)

    def current(self, buffer: Tensor) -> Tensor:
        """Returns a buffer's entry for the iteration that is running."""
        return buffer.index_select(0, self._cursor)[0]

    def epochs_done(self) -> Tensor:
        """Returns, on the CPU, how many epochs lie behind each iteration of this epoch."""
        return self.epoch + torch.arange(self.iterations_per_epoch) / self.iterations_per_epoch

    def descend(self, optimiser: Optimiser, loss: Callable[[], Loss]) -> Tensor:
        """Makes one update. `loss` takes its own batch, so that the compiler can fuse the two."""
        value = self.log_terms(self.backend.evaluate(loss))
        value.backward()
        optimiser.step()
        return value

    def log_terms(self, result: Loss) -> Tensor:
        """Adds any named terms to the epoch's sums, and returns the loss itself."""
        terms = dict(result) if isinstance(result, Mapping) else {"loss": result}
        loss = terms.pop("loss", None)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise TypeError("A method must return its loss as a tensor of one value, alone or as `loss` in a dict.")
        for name, term in terms.items():
            if not TERM_NAME.fullmatch(name) or (isinstance(term, Tensor) and term.numel() != 1):
                raise ValueError(
                    f"The term {name!r} cannot be logged. A term is one number, and its name has letters, digits and "
                    "underscores. The names epoch, time, train_loss and validation_… are taken."
                )
            total, count = self.term_sums[name]
            total.add_(term.detach().sum() if isinstance(term, Tensor) else term)
            count.add_(1)
        return loss.squeeze() if loss.ndim else loss

    def iterate(self, name: str) -> None:
        self.loss_sums[name].add_(self.steps[name]().detach())
        self._cursor.add_(1)

    def rewind(self) -> None:
        for tensor in (self._cursor, *self.loss_sums.values(), *self.term_sums.values()):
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
        terms = {name: float(total / count) for name, (total, count) in self.term_sums.items() if count}
        return {} if self.diverged else terms | means | self.review_epoch()


def snapshot(module: nn.Module) -> Weights:
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in module.state_dict().items()}


def shuffle_into(order: Tensor, clips: int, generator: torch.Generator) -> None:
    """Fills iterations × batch with clip numbers: whole batches of one shuffle, then of the next."""
    batch = order.shape[1]
    for batches in order.split(clips // batch):
        shuffle = torch.randperm(clips, generator=generator, device=order.device)
        batches.copy_(shuffle[: batches.numel()].view_as(batches))
