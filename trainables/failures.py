"""Why stages failed."""

from collections import Counter
from collections.abc import Mapping

PARENT_FAILED = "A stage that it builds on failed."


def failure_text(cause: str, details: str) -> str:
    """Returns the text of a failure, whose last line is its cause."""
    return f"{details.rstrip()}\n{cause.strip().splitlines()[0]}".lstrip()


def error_counts(errors: Mapping[str, str]) -> dict[str, int]:
    """Counts how many stages failed with each cause."""
    return dict(Counter(error.strip().rpartition("\n")[2] for error in errors.values() if error != PARENT_FAILED))
