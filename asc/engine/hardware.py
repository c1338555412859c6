"""What this process can compute on."""

import platform
import warnings

import torch

from asc.settings import Precision

CPU = torch.device("cpu")
# A GPU that other work fills or holds is not broken.
SIGNS_OF_USE = ("out of memory", "busy or unavailable")


def best_device(allow_gpu: bool) -> torch.device:
    return torch.device("cuda") if allow_gpu and torch.cuda.device_count() and not gpu_problem(0) else CPU


def gpu_problem(index: int) -> str | None:
    """Launches a kernel, and returns why torch cannot use this GPU. Being listed does not make a GPU usable."""
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.ones(1, device=torch.device("cuda", index)).item()
        # A torch without CUDA raises AssertionError.
        except (RuntimeError, AssertionError) as error:
            cause = str(error).splitlines()[0].partition(". ")[0].rstrip(".")
        else:
            return None
        if any(sign in cause for sign in SIGNS_OF_USE):
            return None
        if "no kernel image" in cause:
            return (
                f"{torch.cuda.get_device_name(index)} has the architecture {architecture(index)}, and torch "
                f"{torch.__version__} is built for {', '.join(torch.cuda.get_arch_list())}"
            )
    needs = f", and needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda and "driver" in cause else ""
    return f'torch {torch.__version__} reports "{cause}"{needs}'


def architecture(index: int) -> str:
    return "sm_{}{}".format(*torch.cuda.get_device_capability(index))


def fastest_precision(device: torch.device) -> Precision:
    """Returns bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
