"""Torch's Adam, AdamW, RMSProp and SGD, called as functions.

Compiled code is tied to one `torch.optim.Optimizer` object, so each seed would compile again. It is not tied to the
tensors that a function is given.
"""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from asc.engine.backend import Backend
from asc.settings import Optimizer

Rate = float | Tensor
GRADIENT = "gradient"
ADAM_STATE = ("exp_avg", "exp_avg_sq")
STATE_NAMES = {"adam": ADAM_STATE, "adamw": ADAM_STATE, "rmsprop": ("square_avg",), "sgd": ("momentum_buffer",)}
States = list[dict[str, Tensor]]


class Optimiser:
    def __init__(
        self,
        name: Optimizer,
        parameters: Iterable[Tensor],
        rate: Rate,
        backend: Backend,
        bound: float | None = None,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        """A rate that changes must be a tensor. `bound` clips every parameter to ±bound after each update."""
        self.name, self.parameters, self.backend = name, list(parameters), backend
        self.rate, self.weight_decay, self.momentum = rate, weight_decay, momentum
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
        # Adam and SGD are one fused kernel each, and the compiler would make that several.
        if self.name == "rmsprop":
            self.backend.compiled(_rmsprop)(parameters, gradients, states, self.rate, self.weight_decay, self.bound)
            return
        if self.name == "sgd":
            _sgd(parameters, gradients, states, self.rate, self.weight_decay, self.momentum)
        else:
            _adam(parameters, gradients, states, self.rate, self.weight_decay, decoupled=self.name == "adamw")
        _clip(parameters, self.bound)

    @torch.no_grad()
    def clip(self) -> None:
        _clip(self.parameters, self.bound)

    def reset(self) -> None:
        """Forgets all steps. It works in place, because graphs hold the tensors' addresses."""
        for state in self.states:
            for tensor in state.values():
                tensor.zero_()


def _adam(
    parameters: list[Tensor], gradients: list[Tensor], states: States, rate: Rate, decay: float, decoupled: bool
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
        weight_decay=decay,
        decoupled_weight_decay=decoupled,
        amsgrad=False,
        maximize=False,
    )


def _sgd(
    parameters: list[Tensor], gradients: list[Tensor], states: States, rate: Rate, decay: float, momentum: float
) -> None:
    sgd(
        parameters,
        gradients,
        [state["momentum_buffer"] if momentum else None for state in states],
        fused=True,
        lr=cast(float, rate),
        weight_decay=decay,
        momentum=momentum,
        dampening=0,
        nesterov=False,
        maximize=False,
    )


def _rmsprop(
    parameters: list[Tensor], gradients: list[Tensor], states: States, rate: Rate, decay: float, bound: Tensor | None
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
        weight_decay=decay,
        momentum=0,
        centered=False,
    )
    _clip(parameters, bound)


def _clip(parameters: list[Tensor], bound: Tensor | None) -> None:
    if bound is not None:
        torch._foreach_clamp_min_(parameters, [-bound] * len(parameters))
        torch._foreach_clamp_max_(parameters, [bound] * len(parameters))
