"""The one training loop: any number of seeds, advanced together."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from asc.engine.lanes import Lane
from asc.engine.training import Training, Weights

PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Epoch:
    """What one seed has to show after an epoch."""

    lane: int
    number: int
    metrics: dict[str, float]
    finished: bool
    diverged: bool
    weights: Weights | None
    """On the CPU. Given once the seed has finished, unless divergence left none."""
    predictions: Weights
    """Of this epoch alone, on the CPU."""


def train_pack(lanes: Sequence[Lane]) -> Iterator[list[Epoch]]:
    """Yield the epochs that have just ended, or none in a long epoch: at each pause the seeds can be checkpointed.

    Seeds may start from different positions. One that finishes drops out, and the others go on.
    """
    running = dict(enumerate(lanes))
    while running:
        for lane in running.values():
            if not lane.training.schedule:
                with lane.between_steps():
                    lane.training.begin_epoch()
        pause = time.monotonic() + PAUSE_SECONDS
        for _ in range(min(lane.training.steps_left for lane in running.values())):
            for lane in running.values():
                lane.advance()
            if time.monotonic() >= pause:
                break
        epochs = []
        for index, lane in list(running.items()):
            if not lane.training.steps_left:
                with lane.between_steps():
                    epochs.append(_end_epoch(index, lane.training))
                if epochs[-1].finished:
                    del running[index]
        yield epochs


def _end_epoch(index: int, training: Training) -> Epoch:
    metrics = training.end_epoch()
    predictions = {} if training.diverged else {name: tensor.cpu() for name, tensor in training.predictions().items()}
    weights = training.weights() if training.finished else None
    if weights is not None:
        weights = {name: tensor.cpu() for name, tensor in weights.items()}
        # The very last update can overflow after the last loss was taken.
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            training.diverged, weights = True, None
    return Epoch(index, training.epoch, metrics, training.finished, training.diverged, weights, predictions)
