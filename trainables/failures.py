"""Why stages failed."""

import re
from collections import Counter
from collections.abc import Mapping

PARENT_FAILED = "A stage that it builds on failed."


def error_counts(errors: Mapping[str, str]) -> dict[str, int]:
    """How many stages failed with each cause, which is the last exception that a traceback names."""
    causes = (
        next(
            (line for line in reversed(error.splitlines()) if re.match(r"[\w.]+(Error|Exception|Exit)\b", line)),
            error.strip().partition("\n")[0],
        )
        for error in errors.values()
        if error != PARENT_FAILED
    )
    return dict(Counter(causes))
