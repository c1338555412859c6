"""Torch's Adam and RMSProp, called as functions.

Compiled code is tied to one `torch.optim.Optimizer` object, so each seed would compile again. It is not tied to the
tensors that a function is given.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from asc.engine.backend import Backend
from asc.settings import Optimizer

Rate = float | Tensor
GRADIENT = "gradient"
STATE_NAMES = {"adam": ("exp_avg", "exp_avg_sq"), "rmsprop": ("square_avg",)}


class Optimiser:
    def __init__(
        self, name: Optimizer, parameters: Iterable[Tensor], rate: Rate, backend: Backend, bound: float | None = None
    ) -> None:
        """A rate that changes must be a tensor. `bound` clips every parameter to ±bound after each update."""
        self.name, self.parameters, self.backend = name, list(parameters), backend
        self.rate = rate
        if backend.compiles or backend.device.type == "cuda":
            # A number would be compiled into the code, and each other rate would compile again.
            self.rate = torch.as_tensor(rate, device=backend.device)
        self.bound = None if bound is None else torch.tensor(bound, dtype=self.parameters[0].dtype).to(backend.device)
        self.states = [
            {"step": torch.zeros((), device=backend.device)}
            | {moment: torch.zeros_like(parameter) for moment in STATE_NAMES[name]}
            for parameter in self.parameters
        ]
        """Each parameter's state, under the names that torch gives it."""

    def keep_gradients(self) -> None:
        """Adds each parameter's latest gradient to its state, so that two ways to run a step can be compared."""
        for parameter, state in zip(self.parameters, self.states, strict=True):
            state[GRADIENT] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self) -> None:
        """Updates the parameters that have a gradient, and drops the gradients."""
        parameters, gradients, states = [], [], []
        for parameter, state in zip(self.parameters, self.states, strict=True):
            if parameter.grad is not None:
                parameters.append(parameter.detach())
                gradients.append(parameter.grad)
                states.append({name: state[name] for name in ("step", *STATE_NAMES[self.name])})
                if GRADIENT in state:
                    state[GRADIENT].copy_(parameter.grad)
                parameter.grad = None
        # Adam is one fused kernel as it is, and the compiler would make it several.
        update = _adam if self.name == "adam" else self.backend.compiled(_rmsprop)
        update(parameters, gradients, states, self.rate, self.bound)

    @torch.no_grad()
    def clip(self) -> None:
        _clip(self.parameters, self.bound)

    def reset(self) -> None:
        """Forgets all steps. It works in place, because graphs hold the tensors' addresses."""
        for state in self.states:
            for tensor in state.values():
                tensor.zero_()


def _adam(
    parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]], rate: Rate, bound: Tensor | None
) -> None:
    means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    adam(
        parameters,
        gradients,
        means,
        squares,
        [],
        steps,
        fused=True,
        lr=rate,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        weight_decay=0,
        amsgrad=False,
        maximize=False,
    )
    _clip(parameters, bound)


def _rmsprop(
    parameters: list[Tensor], gradients: list[Tensor], states: list[dict[str, Tensor]], rate: Rate, bound: Tensor | None
) -> None:
    squares, steps = ([state[name] for state in states] for name in ("square_avg", "step"))
    rate_is_on_device = isinstance(rate, Tensor) and (rate.is_cuda or torch.compiler.is_compiling())
    rmsprop(
        parameters,
        gradients,
        squares,
        [],
        [],
        steps,
        foreach=rate_is_on_device,
        capturable=rate_is_on_device,
        lr=rate,
        alpha=0.99,
        eps=1e-8,
        weight_decay=0,
        momentum=0,
        centered=False,
    )
    _clip(parameters, bound)


def _clip(parameters: list[Tensor], bound: Tensor | None) -> None:
    if bound is not None:
        torch._foreach_clamp_min_(parameters, [-bound] * len(parameters))
        torch._foreach_clamp_max_(parameters, [bound] * len(parameters))
