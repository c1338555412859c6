"""The one training loop: any number of seeds, advanced together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from asc.engine.lanes import Lane
from asc.engine.training import Training, Weights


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


def train_pack(lanes: Sequence[Lane]) -> Iterator[list[Epoch]]:
    """Yield after each epoch. A seed that finishes early drops out and the others go on."""
    running = dict(enumerate(lanes))
    while running:
        schedules = []
        for lane in running.values():
            with lane.active():
                schedules.append(lane.training.begin_epoch())
        for iteration in zip(*schedules, strict=True):
            for lane, step in zip(running.values(), iteration, strict=True):
                with lane.active():
                    lane.steps[step]()
        epochs = []
        for index, lane in running.items():
            with lane.active():
                epochs.append(_end_epoch(index, lane.training))
        running = {epoch.lane: running[epoch.lane] for epoch in epochs if not epoch.finished}
        yield epochs


def _end_epoch(index: int, training: Training) -> Epoch:
    metrics = training.end_epoch()
    weights = training.weights() if training.finished else None
    if weights is not None:
        weights = {name: tensor.cpu() for name, tensor in weights.items()}
        # The very last update can overflow after the last loss was taken.
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            training.diverged, weights = True, None
    return Epoch(index, training.epoch, metrics, training.finished, training.diverged, weights)
