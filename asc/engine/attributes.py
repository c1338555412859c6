"""Checkpoints what a user's modules keep outside their parameters and buffers.

That is numbers, tensors, torch's optimisers and schedulers, and any lists and dicts of those.
"""

import io
from collections import deque
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

OF_EVERY_MODULE = frozenset(vars(nn.Module()))


def save_attributes(modules: Sequence[nn.Module]) -> Tensor:
    """Returns the state of the modules' attributes as bytes."""
    state = [
        {
            name: _state_of(value)
            for name, value in vars(part).items()
            if name not in OF_EVERY_MODULE and _is_state(value)
        }
        for part in _parts(modules)
    ]
    file = io.BytesIO()
    torch.save(state, file)
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def load_attributes(modules: Sequence[nn.Module], saved: Tensor) -> None:
    state = torch.load(io.BytesIO(saved.numpy().tobytes()), weights_only=True)
    for part, attributes in zip(_parts(modules), state, strict=True):
        for name, value in attributes.items():
            vars(part)[name] = _restored(vars(part).get(name), value)


def _parts(modules: Sequence[nn.Module]) -> list[nn.Module]:
    return list(dict.fromkeys(part for module in modules for part in module.modules()))


def _is_state(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str | int) and _is_state(item) for key, item in value.items())
    if isinstance(value, list | deque):
        return all(map(_is_state, value))
    return type(value) in (bool, int, float) or isinstance(value, Tensor | Optimizer | LRScheduler)


def _state_of(value: Any) -> Any:
    if isinstance(value, Optimizer | LRScheduler):
        return [value.state_dict(), *map(_state_of, _wrapped_optimisers(value))]
    if isinstance(value, dict):
        return {key: _state_of(item) for key, item in value.items()}
    if isinstance(value, list | deque):
        return list(map(_state_of, value))
    return value.detach() if isinstance(value, Tensor) else value


def _restored(current: Any, saved: Any) -> Any:
    """Changes the current value in place if it can, since a graph or another attribute may refer to it."""
    if isinstance(current, Optimizer | LRScheduler):
        for inner, state in zip(_wrapped_optimisers(current), saved[1:], strict=True):
            _restored(inner, state)
        current.load_state_dict(saved[0])
    elif isinstance(current, Tensor) and isinstance(saved, Tensor) and current.shape == saved.shape:
        current.detach().copy_(saved)
    elif isinstance(current, dict) and isinstance(saved, dict):
        current.update({key: _restored(current.get(key), item) for key, item in saved.items()})
    elif isinstance(current, list | deque) and isinstance(saved, list):
        items = list(map(_restored, current, saved)) if len(current) == len(saved) else saved
        current.clear()
        current.extend(items)
    else:
        return saved
    return current


def _wrapped_optimisers(value: Optimizer | LRScheduler) -> list[Optimizer]:
    """An optimiser such as SAM leaves its updates to another, whose state is not part of its own."""
    return [inner for inner in vars(value).values() if isinstance(inner, Optimizer) and isinstance(value, Optimizer)]
