"""The error for input that the user has to change."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the cause, and any details follow one to a line."""

    def __init__(self, message: str, details: Iterable[str] = ()) -> None:
        super().__init__("\n  ".join([message, *details]))
