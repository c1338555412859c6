"""Finds a user's module that Python would import in place of one of scenesweep's packages."""

from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGES = ("analysis", "asc", "sweeps", "trainables")


def describe_shadowing(folders: Sequence[str]) -> str | None:
    """Returns a sentence if such a module comes first in these folders. A folder without `__init__.py` is harmless."""
    for name in PACKAGES:
        if (spec := PathFinder.find_spec(name, folders)) and spec.origin:
            found = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            # Each copy of scenesweep has this file.
            if not found.is_dir() or not (found.with_name("sweeps") / Path(__file__).name).exists():
                return f"{found} hides scenesweep's own package `{name}` from Python, so give it another name."
    return None
