"""A 3×3 convolution whose weight gradient is nine matrix products.

With AVX2, oneDNN takes two to three times as long over that gradient for a large channels-last map.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_CHANNELS, FEWEST_FRAMES = 64, 100
ON_AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    """With a stride and a padding of one, and no bias."""
    large = x.shape[1] >= FEWEST_CHANNELS and x.shape[3] >= FEWEST_FRAMES
    trains_on_cpu = x.device.type == "cpu" and torch.is_grad_enabled()
    if ON_AVX2 and large and trains_on_cpu and not torch.is_autocast_enabled("cpu"):
        convolved: Tensor = ByProducts.apply(x, weight)
        return convolved
    return functional.conv2d(x, weight, padding=1)


class ByProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return functional.conv2d(x, weight, padding=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        of_x = functional.conv_transpose2d(gradient, weight, padding=1)
        if not ctx.needs_input_grad[1]:
            return of_x, None
        # Once both are padded and flattened, each tap of the kernel is one fixed offset between their rows.
        inputs, outputs = (functional.pad(own.movedim(1, 3), (0, 0, 1, 1, 1, 1)).flatten(0, 2) for own in (x, gradient))
        row = x.shape[3] + 2
        outputs = outputs[row + 1 : -row - 1].T
        taps = [outputs @ inputs[band * row + frame :][: outputs.shape[1]] for band in range(3) for frame in range(3)]
        return of_x, torch.stack(taps, 1).unflatten(1, (3, 3)).movedim(3, 1)
