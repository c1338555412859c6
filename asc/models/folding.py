"""A strided convolution rewritten so that a one-channel input can use a GPU's tensor cores."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

TENSOR_CORE_CHANNELS = 8


class InputConv2d(nn.Conv2d):
    """Has the weights and results of `nn.Conv2d`. Folding only pays on a GPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cuda:
            return super().forward(input)
        return folded_conv2d(input, self.weight, self.bias, self.stride, cast(tuple[int, int], self.padding))


def folded_conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    """Each stride-sized tile of the input and of the kernel becomes channels, which leaves a stride of one."""
    input_margins: list[int] = []
    kernel_margins: list[int] = []
    for axis in (-1, -2):
        step, kernel, before = stride[axis], weight.shape[axis], padding[axis]
        outputs = (x.shape[axis] + 2 * before - kernel) // step + 1
        kernel_tiles = (kernel + step - 1) // step
        input_margins += [before, (outputs + kernel_tiles - 1) * step - before - x.shape[axis]]
        kernel_margins += [0, kernel_tiles * step - kernel]
    return functional.conv2d(
        _tiles_to_channels(functional.pad(x, input_margins), stride),
        _tiles_to_channels(functional.pad(weight, kernel_margins), stride),
        bias,
    )


def _tiles_to_channels(planes: Tensor, tile: Sequence[int]) -> Tensor:
    tiled = planes.unflatten(3, (-1, tile[1])).unflatten(2, (-1, tile[0]))
    channels_last = tiled.permute(0, 2, 4, 1, 3, 5).flatten(3)
    return functional.pad(channels_last, (0, -channels_last.shape[3] % TENSOR_CORE_CHANNELS)).movedim(3, 1)
