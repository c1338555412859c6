"""The Kaggle CNN's geometry, without torch, so that a study can be checked against it before anything starts."""

from typing import NamedTuple

from asc.settings import ModelSettings


class Block(NamedTuple):
    """Convolution and ReLU, then, where `pool_stride` is given, max-pooling and batch norm. Pairs: frequency, time."""

    channels: int
    kernel: int
    stride: tuple[int, int]
    padding: int
    pool_stride: tuple[int, int] | None


def kaggle_blocks(settings: ModelSettings) -> list[Block]:
    full_width = [
        Block(48, 11, (2, 3), 5, (1, 2)),
        Block(128, 5, (2, 3), 2, (2, 2)),
        Block(192, 3, (1, 1), 1, None),
        Block(192, 3, (1, 1), 1, None),
        Block(128, 3, (1, 1), 0, (1, 2)),
    ]
    return [block._replace(channels=max(1, round(block.channels * settings.width))) for block in full_width]


def smallest_input(settings: ModelSettings) -> tuple[int, int]:
    """The fewest bands and frames that leave the extractor an output."""
    sizes = [1, 1]
    for block in reversed(kaggle_blocks(settings)):
        for axis in (0, 1):
            if block.pool_stride:
                sizes[axis] = (sizes[axis] - 1) * block.pool_stride[axis] + settings.pool
            sizes[axis] = (sizes[axis] - 1) * block.stride[axis] + block.kernel - 2 * block.padding
    return sizes[0], sizes[1]


def embedding_size(settings: ModelSettings, bands: int, frames: int) -> int:
    sizes, blocks = [bands, frames], kaggle_blocks(settings)
    for block in blocks:
        for axis in (0, 1):
            sizes[axis] = (sizes[axis] + 2 * block.padding - block.kernel) // block.stride[axis] + 1
            if block.pool_stride:
                sizes[axis] = (sizes[axis] - settings.pool) // block.pool_stride[axis] + 1
    return blocks[-1].channels * sizes[0] * sizes[1]
