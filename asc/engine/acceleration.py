"""Chooses how a training's steps run: the fastest way that works and that agrees with the eager step."""

import gc
from collections.abc import Sequence
from dataclasses import replace

from asc.engine.agreement import Disagreement, MakeTraining, require_agreement
from asc.engine.backend import Backend
from asc.engine.lanes import StepWaits
from asc.engine.training import EagerOnly
from asc.settings import Acceleration

Reasons = dict[Acceleration, str]
"""Why each of these ways cannot be used."""
LONGEST_REASON = 300


class AccelerationError(RuntimeError):
    """None of the ways that the study allows can run this training."""


def obstacle(make: MakeTraining, backend: Backend) -> str | None:
    """Tries a backend on a training that is then thrown away, and returns why it cannot be used."""
    if backend.acceleration == "eager":
        return None
    try:
        require_agreement(make, backend)
    except (Disagreement, EagerOnly, StepWaits) as error:
        reason: str | None = str(error)
    except Exception as error:
        # If the eager step is at fault, it fails again once it is the one that runs. The compiler wraps its errors.
        cause = getattr(error, "inner_exception", error)
        reason = f"{type(cause).__name__}: {str(cause).strip()}".splitlines()[0][:LONGEST_REASON]
    else:
        reason = None
    # The trial's graphs must not be collected in the middle of a later capture.
    gc.collect()
    return reason


class Chooser:
    """Tries each way at most once, for all the seeds of one pack."""

    def __init__(self, backend: Backend, allowed: Sequence[Acceleration]) -> None:
        self.backend, self.allowed = backend, allowed
        self._obstacles: dict[Acceleration, str | None] = {}

    def choose(self, make: MakeTraining, ruled_out: Reasons) -> tuple[Backend, Reasons]:
        """Returns the first allowed way that works, and why those before it do not."""
        reasons: Reasons = {}
        for way in self.allowed:
            backend = replace(self.backend, acceleration=way)
            if way not in ruled_out and way not in self._obstacles:
                self._obstacles[way] = obstacle(make, backend)
            if not (reason := ruled_out.get(way) or self._obstacles[way]):
                return backend, reasons
            reasons[way] = reason
        raise AccelerationError(f"resources.acceleration allows no way that works. {explain(reasons)}")


def explain(reasons: Reasons) -> str:
    return " ".join(f"Not {way}: {reason.rstrip('.')}." for way, reason in reasons.items())
