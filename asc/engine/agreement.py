"""Whether a compiled or captured step does what the eager one does, judged on a few real batches.

In bf16 two correct steps can differ by a third of a gradient. So both are measured against the eager step in fp32,
and the eager bf16 step's distance from it says how much is rounding.
"""

import math
import pickle
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from asc.engine.backend import Backend
from asc.engine.lanes import Lane, open_lane
from asc.engine.optimiser import GRADIENT
from asc.engine.state import TERMS, load_state, save_state
from asc.engine.training import Training, Weights

MakeTraining = Callable[[Backend], Training]
AVERAGES = "averages"
BATCHES = 6
# A tensor's change may be off by the sum of these multiples of: the eager step's own error; the change itself; and the
# usual change of its kind of tensor, since a gradient that should be zero is all rounding.
OF_EAGER_ERROR, OF_OWN_CHANGE, OF_USUAL_CHANGE = 3.0, 0.2, 0.1


class Disagreement(Exception):
    """The message says how a way of running steps departs from the eager one."""


def require_agreement(make: MakeTraining, backend: Backend) -> None:
    """Trains throwaway copies of a training for a few steps. Raises `Disagreement`, or whatever the backend raises."""

    def open_copy(on: Backend) -> Lane:
        training = make(on)
        for optimiser in training.optimisers:
            optimiser.keep_gradients()
        return open_lane(training)

    eager = open_copy(replace(backend, acceleration="eager"))
    exact = eager if backend.precision == "fp32" else open_copy(Backend(backend.device, "fp32"))
    _require_tensor_state_only(exact)
    fast = open_copy(backend)
    strayed: Counter[tuple[str, str]] = Counter()
    for step, before, after in _steps_from_one_state(list(dict.fromkeys([exact, eager, fast]))):
        if not (_finite(after[exact]) and _finite(after[eager])):
            # This seed diverges however it runs, and so can show nothing more.
            break
        if not _finite(after[fast]):
            raise Disagreement("it gives values that are not finite where the eager step's are")
        states = (before, after[exact], after[eager], after[fast])
        strayed.update((step, name) for name in _straying(*map(_comparable, states)))
    # One batch can stray by chance, as when rounding moves a maximum. A wrong kernel strays in most.
    if any(batches > BATCHES / 2 for batches in strayed.values()):
        raise Disagreement("its losses, gradients or updates differ from the eager step's")


def _steps_from_one_state(lanes: Sequence[Lane]) -> Iterator[tuple[str, Weights, dict[Lane, Weights]]]:
    """Runs each step in every lane from the first lane's state. Left to run, rounding alone would set them apart."""
    for lane in lanes:
        with lane.between_steps():
            lane.training.begin_epoch()
    # From the epoch's end backwards, because a learning rate may start at zero.
    for position in np.linspace(len(lanes[0].training.schedule) - 1, 0, BATCHES).astype(int).tolist():
        for step in lanes[0].steps:
            for lane in lanes:
                with lane.between_steps():
                    lane.training.rewind()
                    lane.training.seek(position)
            before = _state(lanes[0])
            before |= {name: torch.zeros_like(tensor) for name, tensor in before.items() if _kind(name) == GRADIENT}
            for lane in lanes:
                load_state(lane, before)
                lane.run_step(step)
            yield step, before, {lane: _state(lane) for lane in lanes}


def _state(lane: Lane) -> Weights:
    """Leaves out the logged terms. They train nothing, and one such as an accuracy jumps with any rounding."""
    return {name: tensor for name, tensor in save_state(lane).items() if _kind(name) != TERMS}


def _finite(state: Weights) -> bool:
    return all(tensor.isfinite().all() for tensor in state.values())


def _kind(name: str) -> str:
    """Sorts a tensor of a lane's state into the losses, the modules, the gradients or the optimisers' averages."""
    section, _, leaf = name.partition("/")
    if section.startswith("optimiser"):
        return GRADIENT if leaf == GRADIENT else AVERAGES
    return "running statistics" if "running_" in leaf else section


def _comparable(state: Weights) -> Weights:
    """Joins each module's weights into one tensor. The optimisers turn a gradient that is all rounding into a whole
    step, so a single layer's update can differ freely."""
    parts = defaultdict(list)
    for name, tensor in state.items():
        if tensor.is_floating_point():
            parts[_kind(name) if _kind(name).startswith("module") else name].append(tensor.flatten())
    return {name: torch.cat(tensors) for name, tensors in parts.items()}


def _straying(before: Weights, exact: Weights, eager: Weights, fast: Weights) -> Iterator[str]:
    """Names the tensors that the fast step leaves too far from where they should be."""

    def distance(name: str, first: Weights, second: Weights) -> float:
        return float(torch.dist(first[name], second[name]))

    changes: dict[str, dict[str, float]] = defaultdict(dict)
    for name in exact:
        changes[_kind(name)][name] = distance(name, exact, before)
    for kind, change in changes.items():
        changed_values = sum(exact[name].numel() for name in change if change[name])
        usual = math.hypot(*change.values()) / math.sqrt(max(1, changed_values))
        for name in change:
            slack = OF_USUAL_CHANGE * usual * math.sqrt(exact[name].numel())
            slack += torch.finfo(exact[name].dtype).eps * float(exact[name].norm())
            allowed = slack + OF_EAGER_ERROR * distance(name, eager, exact) + OF_OWN_CHANGE * change[name]
            left_out = not distance(name, fast, before) and min(change[name], distance(name, eager, before)) > slack
            # Averages of squares magnify the gradients' rounding, and the weights show what comes of them.
            if left_out or (kind != AVERAGES and distance(name, fast, exact) > allowed):
                yield name


def _require_tensor_state_only(lane: Lane) -> None:
    """A replayed step runs no Python, so a counter or a draw on the host would stay as it was when recorded."""
    states = []
    # The first steps may set things up, as a lazy layer does, so the state is compared around the second ones.
    for _ in range(2):
        for step in lane.steps:
            lane.run_step(step)
            lane.training.rewind()
        states.append((_attributes(lane.training), _host_generators()))
    (earlier, generators_before), (later, generators_after) = states
    unchanged = len(earlier) == len(later) and all(map(_same_attribute, earlier, later))
    if not unchanged or generators_before != generators_after:
        raise Disagreement("the step changes a Python value or draws a number on the host, which a replay would not do")


def _attributes(training: Training) -> list[object]:
    parts = [part for module in training.modules for part in module.modules()]
    values = [value for part in parts for value in (*vars(part).values(), *part.buffers(recurse=False))]
    return [len(value) if isinstance(value, list | dict | deque) else value for value in values]


def _same_attribute(earlier: object, later: object) -> bool:
    return earlier is later or (isinstance(earlier, int | float | str | tuple) and repr(earlier) == repr(later))


def _host_generators() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()])
