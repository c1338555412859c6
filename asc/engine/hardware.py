"""What this process can compute on."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from asc.settings import Precision


def best_device(allow_gpu: bool) -> torch.device:
    return torch.device("cuda" if allow_gpu and torch.cuda.is_available() else "cpu")


def fastest_precision(device: torch.device) -> Precision:
    """bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"


def free_memory(device: torch.device) -> int:
    """In bytes. A CPU's memory sets no limit here."""
    if device.type != "cuda":
        return sys.maxsize
    # What torch only holds in reserve is free too.
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(torch.cuda.current_device())[0]


def peak_memory(device: torch.device) -> int | None:
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else None


@contextmanager
def single_threaded() -> Iterator[None]:
    """On one clip's work torch's threads gain nothing, and on a busy machine they spin against each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
