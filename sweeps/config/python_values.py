"""Writes a study or its overrides, given as Python values, as the text that a file or a command line would have."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from asc.errors import InputError

Overrides = Mapping[str, Any] | Iterable[str]
"""Settings as `{"adapt.lr": 1e-4}`, or as `["adapt.lr=1e-4"]` like on the command line."""
Seeds = int | Iterable[int] | None
"""A number of seeds, or the seeds themselves. None leaves them to the study."""


def as_text(value: object) -> str:
    """Returns JSON, which is YAML too."""
    return json.dumps(plain(value), ensure_ascii=False)


def override_texts(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [f"{name}={as_text(value)}" for name, value in overrides.items()]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def plain(value: Any) -> Any:
    """Turns NumPy's and pandas' values, paths, ranges and classes into those that JSON has."""
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type):
        return _reference(value)
    if getattr(value, "shape", None) == ():
        # As a Python float, NumPy's float32 of 1e-4 would be 9.999999747e-05.
        return float(str(value)) if getattr(value.dtype, "kind", "") == "f" else value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return [plain(item) for item in value]
    raise InputError(f"A setting cannot be a {type(value).__name__}. Give a number, a text, a path, a list or a dict.")


def _reference(users_class: type) -> str:
    if users_class.__module__ == "__main__":
        raise InputError(
            f"Workers cannot import {users_class.__name__} from a notebook or a script. Put the class into a module, "
            "as `%%writefile mine.py` does."
        )
    return f"{users_class.__module__}:{users_class.__qualname__}"
