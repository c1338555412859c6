"""What a network costs."""

import json
from functools import lru_cache
from typing import Any, TypedDict

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from asc.models.building import Blueprint
from asc.models.network import batch_norms
from asc.settings import FeatureSettings, WeightFormat


class Cost(TypedDict):
    """Of the network that classifies one clip."""

    parameters: int
    bytes: int
    macs: int


class FlopCounter(TorchDispatchMode):
    """Counts by torch's formulas. Torch's own counter would load its compiler, which takes over a second."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = function(*arguments, **(options or {}))
        if formula := flop_registry.get(function.overloadpacket):
            self.flops += formula(*arguments, **(options or {}), out_val=result)
        return result


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def count_macs(module: nn.Module, bands: int, frames: int) -> int:
    """Counts the multiply-accumulates for one clip. The module must be on the CPU.

    As in torchinfo, which DCASE's limits go by, a batch norm adds as many as it has parameters.
    """
    counter = FlopCounter()
    with counter:
        module.eval()(torch.zeros(1, 1, bands, frames))
    return counter.flops // 2 + sum(map(count_parameters, batch_norms(module)))


def network_cost(blueprint: Blueprint, features: FeatureSettings, classes: int, weights: WeightFormat) -> Cost:
    parameters, macs = _counts(json.dumps(blueprint.model), blueprint.code, features, classes)
    return Cost(parameters=parameters, bytes=parameters * (2 if weights == "fp16" else 4), macs=macs)


@lru_cache(maxsize=100_000)
def _counts(model_json: str, code: str | None, features: FeatureSettings, classes: int) -> tuple[int, int]:
    # Building draws random weights, which must not disturb the caller's generator.
    with torch.random.fork_rng(devices=[]):
        network = Blueprint(json.loads(model_json), code).build(features, classes)
        return count_parameters(network), count_macs(network, features.bands, features.frames)
