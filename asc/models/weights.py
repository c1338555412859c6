"""Putting stored weights into a network: for a new set of classes, or for one recording device."""

from collections.abc import Mapping

from torch import Tensor

from asc.errors import InputError
from asc.models.network import Network
from asc.settings import WeightFormat

DOMAIN_MARK = "@"
"""`name@domain` replaces the tensor `name` for that domain's clips."""
SHARED_DOMAIN = "target"


def transfer(model: Network, weights: Mapping[str, Tensor]) -> None:
    """Loads pretrained weights, but never those for their classes, even if the shapes would fit."""
    own, given = (
        {name: tensor for name, tensor in tensors.items() if not name.startswith(model.class_weights)}
        for tensors in (model.state_dict(), model.fitted(weights))
    )
    problems = [f"{name} is missing" for name in own if name not in given]
    for name, tensor in given.items():
        if name not in own:
            problems.append(f"{name} is not part of the network")
        elif tensor.shape != own[name].shape:
            problems.append(f"{name} has shape {tuple(tensor.shape)}, not {tuple(own[name].shape)}")
        elif not tensor.isfinite().all():
            problems.append(f"{name} is not finite")
    if problems:
        raise InputError(
            f"The checkpoint does not fit the network of the model settings, in {len(problems)} tensors such as:",
            problems[:5],
        )
    model.load_state_dict(given, strict=False)


def in_format(weights: Mapping[str, Tensor], weight_format: WeightFormat) -> dict[str, Tensor]:
    """Returns the weights as they are scored and exported. A network that loads them still computes in fp32."""
    halved = weight_format == "fp16"
    return {
        name: tensor.half() if halved and tensor.is_floating_point() else tensor for name, tensor in weights.items()
    }


def load_for_device(model: Network, weights: Mapping[str, Tensor], device: str, source: str) -> None:
    """A target device takes its own tensors where there are any, and else those that the targets share."""
    chosen = {name: tensor for name, tensor in weights.items() if DOMAIN_MARK not in name}
    for domain in () if device == source else (SHARED_DOMAIN, device):
        chosen |= {name: weights[own] for name in chosen if (own := f"{name}{DOMAIN_MARK}{domain}") in weights}
    model.load_state_dict(chosen)
