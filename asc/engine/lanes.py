"""A lane runs one seed's steps. A captured lane has its own GPU stream and graphs, so lanes overlap without mixing."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch

from asc.engine.randomness import as_default
from asc.engine.training import DEFAULT_STREAM, Training

WARM_UP_STEPS = 3


class Lane:
    """Runs each step as it is written."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.steps: dict[str, Callable[[], None]] = {name: partial(training.iterate, name) for name in training.steps}

    def advance(self) -> None:
        self.run_step(self.training.schedule[self.training.position])
        self.training.position += 1

    def run_step(self, name: str) -> None:
        with self._own_stream(), self._own_randomness():
            self.steps[name]()

    @contextmanager
    def between_steps(self) -> Iterator[None]:
        """All other work on this lane's tensors, such as validation, happens inside this context."""
        with self._shared_stream(), self._own_randomness():
            yield

    def _own_randomness(self) -> AbstractContextManager[object]:
        training = self.training
        return as_default(training.stream(DEFAULT_STREAM)) if training.has_user_code else nullcontext()

    def _own_stream(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _shared_stream(self) -> AbstractContextManager[object]:
        return nullcontext()


class RecordedLane(Lane):
    """Records each step once, with its backward pass and optimiser, and then only replays it."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        with self._undone(), self._own_stream(), self._own_randomness():
            # Compilation and the libraries' first allocations must be over before anything is recorded.
            for step in [*self.steps.values()] * WARM_UP_STEPS:
                step()
                training.rewind()
            self.steps = {name: self._record(step) for name, step in self.steps.items()}

    def _record(self, step: Callable[[], None]) -> Callable[[], None]:
        raise NotImplementedError

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Makes the training fresh again afterwards. It works in place, because graphs hold the tensors' addresses."""
        training = self.training
        with self.between_steps():
            tensors = [t.detach() for module in training.modules for t in (*module.parameters(), *module.buffers())]
            originals, streams = [tensor.clone() for tensor in tensors], training.stream_states()
        yield
        with self.between_steps():
            for tensor, original in zip(tensors, originals, strict=True):
                tensor.copy_(original)
            for optimiser in training.optimisers:
                optimiser.reset()
        for name, state in streams.items():
            training.stream(name).set_state(state)


class CapturedLane(RecordedLane):
    """Records each step as a CUDA graph."""

    def __init__(self, training: Training) -> None:
        self._stream = torch.cuda.Stream()
        # A lane's graphs never run at once and pass each other nothing, so they can use the same memory.
        self._pool = torch.cuda.graph_pool_handle()
        super().__init__(training)

    def _own_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self._stream)

    @contextmanager
    def _shared_stream(self) -> Iterator[None]:
        """Torch keeps freed memory per stream. On a lane's own stream, validation's would be kept once per seed."""
        shared = torch.cuda.current_stream()
        shared.wait_stream(self._stream)
        yield
        self._stream.wait_stream(shared)

    def _record(self, step: Callable[[], None]) -> Callable[[], None]:
        # Torch does not clean up after every capture that fails, so the usual cause is found before one begins.
        with _waiting_forbidden():
            step()
        self.training.rewind()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            step()
        return graph.replay


class StepWaits(RuntimeError):
    def __init__(self) -> None:
        super().__init__("the step waits for the GPU, as .item() or an `if` on a tensor does")


@contextmanager
def _waiting_forbidden() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if "synchronizing CUDA operation" in str(error):
            raise StepWaits from error
        raise
    finally:
        torch.cuda.set_sync_debug_mode("default")


def open_lane(training: Training) -> Lane:
    return CapturedLane(training) if training.backend.captures else Lane(training)
