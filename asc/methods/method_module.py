"""Trains by a method that is a plain `nn.Module`, as our alignment losses and most users' methods are.

The module names the arguments that it wants. Its `forward` returns a loss, or its `training_step` updates the weights.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from asc.engine.optimiser import Optimiser
from asc.engine.training import EagerOnly, Loss, Training
from asc.models.network import Network
from asc.usercode import asked_for

Sides = tuple[str, str]
"""What a method calls its labelled clips and its unlabelled ones, such as `source` and `target`."""


def owns_step(method: object) -> bool:
    """Says whether a method, or its class, updates the weights by itself."""
    return hasattr(method, "training_step")


def arguments_of(method: Any, sides: Sides, further: Sequence[str] = ()) -> list[str]:
    """Returns the names of the arguments that a method, or its class, takes in each step."""
    outputs = [f"{output}_{side}" for output in ("z", "logits") for side in sides]
    inputs = [f"{given}_{side}" for given in ("x", "device_ids") for side in sides]
    usual = [*outputs, f"y_{sides[0]}", "progress"]
    function = method.training_step if owns_step(method) else method.forward
    return asked_for(function, [*usual, *inputs, "network", *further], usual)


class ModuleTraining(Training):
    """A training whose steps call a method's module. A subclass provides the batches, and calls `install`."""

    sides: ClassVar[Sides]
    kept: Network
    optimiser: Optimiser

    @abstractmethod
    def method_batch(self) -> tuple[dict[str, Tensor], Tensor]:
        """Returns this iteration's tensors by the method's names for them, and the dropout mask of both sides."""

    @abstractmethod
    def make_optimiser(self, parameters: Iterable[Tensor]) -> Optimiser: ...

    def install(self, make_method: Callable[[], nn.Module], further: Sequence[str] = ()) -> None:
        """`further` names what `method_batch` gives beyond the usual."""
        self.method: Any = self.backend.build(make_method, self.seed, "method")
        self.asked = arguments_of(self.method, self.sides, further)
        self.progress = self.buffer(dtype=torch.float32)
        self.kept = getattr(self.method, "kept_network", self.model)
        if not isinstance(self.kept, Network):
            raise TypeError("`kept_network` must be a copy of `network`, as `copy.deepcopy(network)` makes.")
        self.modules, self.optimisers = [self.model, self.method], []
        if not owns_step(self.method):
            # The method may hold the network, whose parameters must still be updated only once.
            self.optimiser = self.make_optimiser(dict.fromkeys([*self.model.parameters(), *self.method.parameters()]))
            self.optimisers.append(self.optimiser)
        elif self.backend.acceleration != "eager":
            raise EagerOnly("the method has a `training_step`, with optimisers of its own")

    def update(self) -> Tensor:
        if owns_step(self.method):
            loss = self.log_terms(self.method.training_step(**self._arguments()))
        else:
            loss = self.descend(self.optimiser, self.loss)
        if after_step := getattr(self.method, "after_step", None):
            offered = {"network": self.model, "progress": self.current(self.progress)}
            with torch.no_grad():
                after_step(**{name: offered[name] for name in asked_for(after_step, offered)})
        return loss

    def loss(self) -> Loss:
        loss: Loss = self.method(**self._arguments())
        return loss

    def begin_epoch(self) -> Sequence[str]:
        self.progress.copy_(self.epochs_done() / self.epochs)
        return super().begin_epoch()

    def _arguments(self) -> dict[str, Any]:
        batch, dropout_mask = self.method_batch()
        offered: dict[str, Any] = {**batch, "network": self.model, "progress": self.current(self.progress)}
        # Clips that pass through the network change its batch norm, so only those do whose outputs are wanted.
        passed = [side for side in self.sides if f"z_{side}" in self.asked or f"logits_{side}" in self.asked]
        if passed:
            clips = [batch[f"x_{side}"] for side in passed]
            sizes = [len(side_clips) for side_clips in clips]
            z, logits = self.model.outputs(torch.cat(clips), dropout_mask[: sum(sizes)])
            for name, output in (("z", z), ("logits", logits)):
                for side, part in zip(passed, output.to(clips[0].dtype).split(sizes), strict=True):
                    offered[f"{name}_{side}"] = part
        return {name: offered[name] for name in self.asked if name in offered}
