"""Code that draws from torch's default generator, such as `nn.Dropout`, must not see the other seeds of its pack."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def as_default(own: torch.Generator) -> Iterator[None]:
    if own.device.type == "cuda":
        # These share the state and do not copy it, so a graph that is captured here keeps drawing from `own`.
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        outer = default.graphsafe_get_state()
        default.graphsafe_set_state(own)
        try:
            yield
        finally:
            default.graphsafe_set_state(outer)
    else:
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(own.get_state())
            yield
            own.set_state(torch.get_rng_state())
