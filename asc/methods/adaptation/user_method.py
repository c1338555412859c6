"""A user's plain `nn.Module` as an adaptation method."""

from collections.abc import Callable
from functools import partial
from typing import Any

from asc.engine.backend import Backend
from asc.engine.training import Training
from asc.methods.adaptation.base import DescentMethod, Domains, EpochMethod
from asc.methods.adaptation.joint import SIDES, JointAdaptation
from asc.methods.method_module import arguments_of, owns_step
from asc.models.network import Network
from asc.plugins import Wrapper
from asc.usercode import construct, requires


class UserMethodSettings(Wrapper, EpochMethod):
    """It has no `lr`, and so serves a method that sets the rates of its own optimisers."""

    @classmethod
    def around(cls, module_class: Callable[..., Any]) -> type[Any]:
        takes_rate = not owns_step(module_class) or requires(module_class, "lr")
        wrapper = super(UserMethodSettings, UserDescentSettings if takes_rate else cls).around(module_class)
        # If a function makes the module, what that will ask for is not known yet.
        if isinstance(module_class, type) and hasattr(module_class, "forward"):
            wrapper.reads_target = any(name.endswith("_target") for name in arguments_of(module_class, SIDES))
        wrapper.control = "control" if wrapper.reads_target and not owns_step(module_class) else None
        wrapper.precision = "fp32" if owns_step(module_class) else None
        return wrapper

    def build(self, model: Network, domains: Domains, backend: Backend, seed: int) -> Training:
        sizes = {"embedding_size": model.embedding_size, "classes": model.classes}
        further = {"network": model, "devices": domains.devices, **self.model_dump(include={"lr"})}
        make_method = partial(construct, self.wrapped, self.options, sizes, further)
        return JointAdaptation(make_method, model, domains, self, backend, seed)


class UserDescentSettings(UserMethodSettings, DescentMethod):
    """It has `lr`, for our optimiser or for a method that asks for it."""
