"""Refuses work that the disk cannot hold."""

import shutil
from pathlib import Path

from asc.errors import InputError

WORKSPACE_ADVICE = "Name another workspace with --out, or free space with `scenesweep clean`."


def require_disk(folder: Path, size: int, what: str, advice: str = WORKSPACE_ADVICE) -> None:
    """Raises `InputError` if the disk of `folder` has fewer than `size` bytes free. `what` is a plural subject."""
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{what} need at least {size / 1e9:,.1f} GB, but the disk of {folder} has {free / 1e9:,.1f} GB free. "
            f"{advice}"
        )
