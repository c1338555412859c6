"""How a method's plain torch code meets the hardware: precision, compilation and random streams."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from asc.digest import stream_seed
from asc.settings import Acceleration, Precision

RECOMPILE_LIMIT = 4_096
INDUCTOR_OPTIONS = {
    "deterministic": True,
    # A user's dropout then draws the same numbers as in the eager step, so the two can be compared.
    "fallback_random": True,
}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    precision: Precision
    acceleration: Acceleration = "eager"

    @staticmethod
    def on(device: torch.device, precision: Precision, acceleration: Acceleration = "eager") -> "Backend":
        if device.type == "cuda":
            _make_cuda_repeatable()
        return Backend(device, precision, acceleration)

    @property
    def compiles(self) -> bool:
        return self.acceleration == "compiled"

    @property
    def captures(self) -> bool:
        return self.acceleration != "eager" and self.device.type == "cuda"

    def compiled[Result](self, function: Callable[..., Result]) -> Callable[..., Result]:
        """Returns the function itself if this backend does not compile. All seeds of a process share compiled code."""
        return compile_whole(function) if self.compiles else function

    def evaluate[Result](self, loss: Callable[[], Result]) -> Result:
        """Calls a loss at this precision."""
        run: Callable[..., Result] = self.compiled(at_precision)
        return run(loss, self.device.type, self.precision == "bf16")

    def allow_any_length(self, *tensors: Tensor) -> None:
        """Keeps the first dimension of these tensors out of compiled code, which then serves a corpus of any size."""
        if self.compiles:
            from torch._dynamo import maybe_mark_dynamic

            for tensor in tensors:
                maybe_mark_dynamic(tensor, 0)

    def build[Module: nn.Module](self, make: Callable[[], Module], seed: int, stream: str) -> Module:
        """Initialises a module on the CPU from the seed alone, so that a seed starts alike on all hardware."""
        with seeded(seed, stream):
            module = make()
        return self.place(module)

    def place[Module: nn.Module](self, module: Module) -> Module:
        """Moves a module to the device.

        Recurrent layers do without cuDNN. Its dropout would draw from one state for all the seeds of a process, and
        it has no gradient in evaluation mode, which a frozen classifier needs.
        """
        for part in module.modules():
            if isinstance(part, nn.RNNBase):
                part.register_forward_pre_hook(_switch_cudnn_off)
                part.register_forward_hook(_switch_cudnn_on, always_call=True)
        _switch_cudnn_off()
        try:
            module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        finally:
            _switch_cudnn_on()
        return module

    def generator(self, seed: int, stream: str) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(stream_seed(seed, stream))


@contextmanager
def seeded(seed: int, stream: str) -> Iterator[None]:
    """Makes torch's default generator on the CPU give this stream of this seed, and puts it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(stream_seed(seed, stream))
        yield


def at_precision[Result](loss: Callable[[], Result], device_type: str, bf16: bool) -> Result:
    # The cache of cast weights would go stale inside a captured graph.
    with torch.autocast(device_type, torch.bfloat16, enabled=bf16, cache_enabled=False):
        return loss()


@cache
def compile_whole(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch._dynamo

    # A reused worker meets many shapes. With `fullgraph`, reaching the limit is an error, not a silent slowdown.
    torch._dynamo.config.recompile_limit = RECOMPILE_LIMIT
    torch._dynamo.config.accumulated_recompile_limit = RECOMPILE_LIMIT
    return torch.compile(function, fullgraph=True, dynamic=False, options=dict(INDUCTOR_OPTIONS))


def _switch_cudnn_off(*_: object) -> None:
    torch.backends.cudnn.enabled = False


def _switch_cudnn_on(*_: object) -> None:
    torch.backends.cudnn.enabled = True


def _make_cuda_repeatable() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    # Otherwise convolutions in "fp32" keep only ten bits of mantissa.
    torch.backends.cudnn.allow_tf32 = False


@contextmanager
def torch_settings_restored() -> Iterator[None]:
    """Undoes what training sets for a whole process, for work that runs within someone else's."""
    owners = {
        "fill_uninitialized_memory": torch.utils.deterministic,
        **dict.fromkeys(("deterministic", "benchmark", "allow_tf32"), torch.backends.cudnn),
    }
    before = {name: getattr(owner, name) for name, owner in owners.items()}
    mode, threads = torch.get_deterministic_debug_mode(), torch.get_num_threads()
    try:
        yield
    finally:
        for name, owner in owners.items():
            setattr(owner, name, before[name])
        torch.set_deterministic_debug_mode(mode)
        torch.set_num_threads(threads)
