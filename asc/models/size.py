"""What a network costs."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def count_macs(module: nn.Module, bands: int, frames: int) -> int:
    """Multiply-accumulates of the convolutions and linear layers for one clip. The module must be on the CPU."""
    with FlopCounterMode(display=False) as counter:
        module.eval()(torch.zeros(1, 1, bands, frames))
    return int(counter.get_total_flops()) // 2
