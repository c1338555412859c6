"""A user's ordinary `nn.Module` as a network."""

import itertools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from asc.errors import InputError
from asc.models.network import Network, NetworkSettings, hide
from asc.normalization.base import Normalization
from asc.plugins import Wrapper
from asc.schema import DERIVED, OmittedAt
from asc.settings import FeatureSettings
from asc.usercode import construct

PARTS = ("extractor", "classifier")
HEAD_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d)
INNER, INPUT_LAYERS = "module.", "input_layers."


class UserNetworkSettings(Wrapper, NetworkSettings):
    has_stages = False
    runs_forward: Annotated[bool, DERIVED, OmittedAt(False)] = False
    """Whether the class has a `forward` that does more than pass the clips through its two parts."""

    @classmethod
    def around(cls, module_class: Callable[..., Any]) -> type[Any]:
        base = cls if _only_joins_its_parts(module_class) else ForwardSettings
        wrapper = super(UserNetworkSettings, base).around(module_class)
        wrapper.mel_settings = dict(getattr(module_class, "mel_settings", {}))
        return wrapper

    def build(self, features: FeatureSettings, classes: int, norm: Normalization) -> Network:
        sizes = {"bands": features.bands, "frames": features.frames, "classes": classes}
        module, layers = construct(self.wrapped, self.options, sizes), norm.input_layers(features.bands)
        clips = torch.zeros(2, 1, features.bands, features.frames)
        if not self.runs_forward or type(module).forward is nn.Module.forward:
            if not all(hasattr(module, part) for part in PARTS):
                raise InputError("It needs a `forward`, or the two submodules `extractor` and `classifier`.")
            module = TwoParts(module)
        with torch.no_grad():
            # A lazy layer draws its weights here.
            calls = _trace(module.eval(), clips, classes)
        network = AsWritten(module, layers, calls, classes)
        if isinstance(module, TwoParts) and not layers and network.head_takes_vectors:
            return module.as_network(classes, network.embedding_size).train()
        return network.listening().train()


class ForwardSettings(UserNetworkSettings):
    runs_forward: Annotated[bool, DERIVED, OmittedAt(False)] = True


def _only_joins_its_parts(module_class: Callable[..., Any]) -> bool:
    """Says whether a class has no `forward`, or one that is just `self.classifier(self.extractor(x))`."""
    forward = getattr(module_class, "forward", None)
    if forward is nn.Module.forward:
        return True
    # A function that names nothing else cannot call anything else, or branch on a mode or a random draw.
    if forward is None or not hasattr(forward, "__code__") or set(forward.__code__.co_names) != set(PARTS):
        return False
    clips, embeddings, logits = object(), object(), object()
    stand_in = SimpleNamespace(extractor={clips: embeddings}.get, classifier={embeddings: logits}.get)
    try:
        return forward(stand_in, clips) is logits
    except TypeError:
        return False


class TwoParts(nn.Module):
    """Joins the `extractor` and the `classifier` of a module."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.extractor, self.classifier = map(module.get_submodule, PARTS)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.extractor(x))

    def as_network(self, classes: int, embedding_size: int) -> Network:
        network = Network()
        network.extractor, network.classifier = self.extractor, self.classifier
        network.classes, network.embedding_size = classes, embedding_size
        return network


Calls = list[tuple[str, nn.Module, Any]]
"""Each call of a submodule, in order, with its name and its first input."""


def _trace(module: nn.Module, clips: Tensor, classes: int) -> Calls:
    """Runs a module once, checks the shape of its logits, and returns the calls of its submodules."""
    calls: Calls = []
    names = {part: name for name, part in module.named_modules() if name}
    hooks = [
        part.register_forward_pre_hook(lambda part, inputs: calls.append((names[part], part, next(iter(inputs), None))))
        for part in names
    ]
    logits = module(clips)
    for hook in hooks:
        hook.remove()
    if not isinstance(logits, Tensor) or logits.shape != (len(clips), classes):
        given = f"logits of shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        raise InputError(f"For {len(clips)} clips it returns {given}, and should return ({len(clips)}, {classes}).")
    return calls


class AsWritten(Network):
    """Runs a user's module by its own `forward`. The embedding is what its head receives, averaged if that is a map.

    The head starts at the submodule `classifier`, or else at the last linear or convolutional layer with an output for
    each class. The weights keep the names that they have in the user's module.
    """

    def __init__(self, module: nn.Module, input_layers: list[nn.Module], calls: Calls, classes: int) -> None:
        super().__init__()
        self.input_layers, self.module, self.classes = nn.Sequential(*input_layers), module, classes
        start = _start_of_head(calls, classes)
        self._first_of_head, _, head_input = calls[start]
        self.head_takes_vectors = head_input.ndim == 2
        body = {name for name, _, _ in calls[:start]}
        self._head = list(dict.fromkeys(name for name, _, _ in calls[start:] if name not in body))
        self.class_weights = tuple(f"{name}." for name in self._head)
        first_layer = next((part for _, part, _ in calls[start:] if isinstance(part, HEAD_LAYERS)), None)
        self._takes_tokens = isinstance(first_layer, nn.Linear) and head_input.ndim == 3
        self.embedding_size = self._pooled(head_input).shape[1]
        self._received: list[Tensor] = []

    def listening(self) -> "AsWritten":
        """Hooks the network into its module, and returns it."""
        self.module.get_submodule(self._first_of_head).register_forward_pre_hook(self._receive)
        self.register_state_dict_post_hook(_drop_prefix)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_restore_prefix)  # type: ignore[no-untyped-call]
        return self

    def compute(self, x: Tensor, dropout_mask: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        logits = self.module(self.input_layers(hide(x, visible)))
        return self._pooled(self._received.pop()), logits

    def encode(self, x: Tensor) -> Tensor:
        # The head cannot be run on its own, so the code carries the logits.
        return torch.cat(self.compute(x, None, None), 1)

    def embeddings_of(self, code: Tensor) -> Tensor:
        return code[:, : self.embedding_size]

    def logits_of(self, code: Tensor) -> Tensor:
        return code[:, self.embedding_size :]

    def head(self) -> Iterator[nn.Module]:
        return map(self.module.get_submodule, self._head)

    def _receive(self, head: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._received.clear()
        self._received.append(inputs[0])

    def _pooled(self, received: Tensor) -> Tensor:
        if received.ndim == 2:
            return received
        return received.mean(1) if self._takes_tokens else received.flatten(2).mean(2)


def _start_of_head(calls: Calls, classes: int) -> int:
    named = (index for index, (name, _, _) in enumerate(calls) if name == "classifier")
    sized = (
        index
        for index, (_, part, _) in reversed(list(enumerate(calls)))
        if isinstance(part, HEAD_LAYERS) and len(part.weight) == classes
    )
    start = next(itertools.chain(named, sized), None)
    if start is None or not isinstance(calls[start][2], Tensor):
        raise InputError("Its head was not found. Name that submodule `classifier`, and call it with one tensor.")
    return start


def _drop_prefix(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name in [name for name in state if name.startswith(prefix + INNER)]:
        state[prefix + name.removeprefix(prefix + INNER)] = state.pop(name)


def _restore_prefix(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    names = [name for name in state if name.startswith(prefix) and not name.startswith(prefix + INPUT_LAYERS)]
    state |= {prefix + INNER + name.removeprefix(prefix): state.pop(name) for name in names}
