"""Keeps Tune's idle workers for the next packs, with their libraries, features and compiled steps.

Tune itself keeps a worker only if a trial is already waiting for it, and so would lose all but one between two rounds.
"""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.utils.object_cache import _ObjectCache

# After this long, a shared cluster gets the worker's resources back.
IDLE_SECONDS = 300


class IdleWorkers(_ObjectCache):
    """Takes the place of Tune's cache of actors. All trials of a run ask for the same resources."""

    def __init__(self) -> None:
        super().__init__()
        self._idle: deque[tuple[float, Any]] = deque()
        """Each idle worker with the time at which it is let go, the earliest first."""

    def distrust(self) -> None:
        """Lets every idle worker go. If a node is lost, each of its dead workers would cost a trial one retry."""
        self._idle = deque((0.0, worker) for _, worker in self._idle)

    @property
    def num_cached_objects(self) -> int:
        return len(self._idle)

    def has_cached_object(self, key: Any) -> bool:
        return bool(self._idle) and self._idle[-1][0] > time.monotonic()

    def cache_object(self, key: Any, obj: Any) -> bool:
        self._idle.append((time.monotonic() + IDLE_SECONDS, obj))
        return True

    def pop_cached_object(self, key: Any) -> Any:
        return self._idle.pop()[1]

    def flush_cached_objects(self, force_all: bool = False) -> Generator[Any, None, None]:
        while self._idle and (force_all or self._idle[0][0] <= time.monotonic()):
            yield self._idle.popleft()[1]


@contextmanager
def idle_workers_kept() -> Iterator[IdleWorkers]:
    workers, reuse = IdleWorkers(), TuneController._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: Any, trial: Trial) -> bool:
        # Tune would throw the trial's own worker away, but that worker holds its place until it has started.
        # The next trial would wait for the place, and an autoscaler would add a node for it.
        own = controller._trial_to_actor.get(trial)
        is_starting = own is not None and controller._actor_manager.is_actor_started(own)
        return not is_starting and reuse(controller, trial)

    with (
        patch("ray.tune.execution.tune_controller._ObjectCache", lambda may_keep_one: workers),
        patch.object(TuneController, "_maybe_reuse_cached_actor", reuse_unless_starting),
    ):
        yield workers
