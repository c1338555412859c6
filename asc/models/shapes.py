"""The networks' geometry, without torch, so that a study can be checked against it before anything starts."""

from typing import NamedTuple

from asc.settings import FeatureSettings, ModelSettings

MAX_PARAMETERS = 500_000_000
STEM_KERNEL = 5
# CP-ResNet's stem and three poolings, and the two poolings of SE-Trans.
SMALLEST_SIDE = {"cp-resnet": 17, "se-trans": 4}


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
    if settings.name != "kaggle":
        return (SMALLEST_SIDE.get(settings.name, 1),) * 2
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


class ResidualBlock(NamedTuple):
    channels: int
    kernels: tuple[int, int]
    pooled: bool


def residual_blocks(settings: ModelSettings) -> list[ResidualBlock]:
    """CP-ResNet's. After the first block, the first ρ convolutions are 3×3 and the rest 1×1."""
    kernels = [3, 1] + [3] * settings.rho + [1] * (22 - settings.rho)
    width = max(1, round(128 * settings.width))
    return [
        ResidualBlock(width * 2 ** (at // 4), (kernels[2 * at], kernels[2 * at + 1]), pooled=at in (0, 1, 3))
        for at in range(12)
    ]


def receptive_field(settings: ModelSettings) -> int:
    """CP-ResNet's, on each axis of its input."""
    field, stride = STEM_KERNEL, 2
    for block in residual_blocks(settings):
        field += (sum(block.kernels) - 2 + block.pooled) * stride
        stride *= 1 + block.pooled
    return field


def receptive_facts(settings: ModelSettings, features: FeatureSettings) -> dict[str, str]:
    """What is logged and shown beside ρ. A field wider than the input covers all of it."""
    if settings.name != "cp-resnet":
        return {}
    field = receptive_field(settings)
    return {
        "model.rho": str(settings.rho),
        "model.damping": f"{settings.damping:g}",
        "receptive_field.frames": str(field),
        "receptive_field.bands": str(min(field, features.bands)),
        "receptive_field.seconds": f"{field * features.hop / features.sample_rate:.3g}",
    }
