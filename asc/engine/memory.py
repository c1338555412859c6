"""A GPU's memory: how much is free, how much was used, and how it reads an array that it cannot hold."""

import weakref

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def free_bytes(share: float) -> int:
    """Returns what this process may still take, if it is entitled to this share of the card."""
    # What torch only holds in reserve is free too.
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(torch.cuda.current_device())
    return min(free, int(share * total) - torch.cuda.memory_reserved())


def reset_peak() -> None:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def peak_bytes(device: torch.device) -> int | None:
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else None


def in_host_memory(array: NDArray[np.float32]) -> Tensor:
    """Returns a GPU tensor whose values stay in the host's memory. Kernels fetch the rows that they read over the bus.

    So steps, graphs and results are the same as for an array on the card.
    """
    return torch.as_tensor(_LockedCopy(array), device="cuda")


class _LockedCopy:
    """Torch's own pinned memory is rounded up to a power of two, which could double a large corpus."""

    def __init__(self, array: NDArray[np.float32]) -> None:
        copy = np.array(array)
        torch.cuda.check_error(torch.cuda.cudart().cudaHostRegister(copy.ctypes.data, copy.nbytes, 0))
        weakref.finalize(self, _unlock, copy).atexit = False
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": copy.shape,
            "typestr": copy.dtype.str,
            "data": (copy.ctypes.data, False),
        }


def _unlock(copy: NDArray[np.float32]) -> None:
    torch.cuda.synchronize()
    torch.cuda.cudart().cudaHostUnregister(copy.ctypes.data)
