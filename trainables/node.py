"""Whether this machine can work for a driver: the same code, libraries and workspace, and GPUs that work."""

import os
import platform
import socket
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

import asc
from asc.digest import digest
from asc.settings import Precision

LIBRARIES = ("torch", "torchaudio", "ray", "numpy", "safetensors")
UNFIT = "The cluster cannot run this study:"


class UnfitNode(Exception):
    def __init__(self, problems: list[str]) -> None:
        self.problems = problems


@dataclass
class NodeReport:
    problems: list[str]
    gpu_problems: list[str] = field(default_factory=list)
    cpu_precision: Precision = "fp32"
    gpu_precision: Precision = "fp32"
    """The fastest precision that all of its GPUs have."""


@cache
def library_versions() -> dict[str, str]:
    """`source` tells apart two checkouts that call themselves the same version."""
    folders = (Path(asc.__file__).parent, Path(__file__).parent)
    source = digest([path.read_text(encoding="utf-8") for folder in folders for path in sorted(folder.rglob("*.py"))])
    return {"scenesweep": asc.__version__, "source": source[:12], "python": platform.python_version()} | {
        name: version(name) for name in LIBRARIES
    }


def node_problems(marker: str, versions: dict[str, str]) -> list[str]:
    """`marker` is a folder that the driver has just made, so the same path on another disk does not pass."""
    host, own = socket.gethostname(), library_versions()
    problems = [
        f"{host} has {name} {own.get(name)}, the driver {theirs}"
        for name, theirs in versions.items()
        if own.get(name) != theirs
    ]
    if not Path(marker).is_dir():
        problems.append(
            f"{host} does not see the workspace {Path(marker).parents[2]}. Put --out on storage that all nodes share"
        )
    elif not os.access(marker, os.W_OK):
        problems.append(f"{host} cannot write to the workspace {Path(marker).parents[2]}")
    return problems


def examine_node(marker: str, versions: dict[str, str], gpus: int) -> NodeReport:
    """Launches a kernel on each of the `gpus` that Ray counts on this node."""
    import torch

    from asc.engine.hardware import CPU, fastest_precision, gpu_problem

    report = NodeReport(node_problems(marker, versions), cpu_precision=fastest_precision(CPU))
    for index in range(gpus):
        if problem := gpu_problem(index):
            report.gpu_problems.append(f"GPU {index} of {socket.gethostname()}: {problem}")
    if gpus and not report.gpu_problems:
        has_bf16 = all(fastest_precision(torch.device("cuda", index)) == "bf16" for index in range(gpus))
        report.gpu_precision = "bf16" if has_bf16 else "fp32"
    return report
