"""Whether this machine can work for a driver: the same code, the same libraries and the same workspace."""

import os
import platform
import socket
from functools import cache
from importlib.metadata import version
from pathlib import Path

import asc
from asc.digest import digest

LIBRARIES = ("torch", "torchaudio", "ray", "numpy", "safetensors")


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
