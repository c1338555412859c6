"""Studies: their files, their stage graph, their runs on Ray Tune, their tracking and the command line."""

from typing import TYPE_CHECKING, Any

from analysis.errors import ResultsError
from asc.errors import InputError

if TYPE_CHECKING:
    from sweeps.api import (
        StagesFailed,
        check_data,
        clean,
        compare,
        doctor,
        export,
        fetch_data,
        init,
        plan,
        predict,
        report,
        run,
        status,
    )

__all__ = [
    "InputError",
    "ResultsError",
    "StagesFailed",
    "check_data",
    "clean",
    "compare",
    "doctor",
    "export",
    "fetch_data",
    "init",
    "plan",
    "predict",
    "report",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `scenesweep --help` does not wait for the libraries.
    if name not in __all__:
        raise AttributeError(name)
    from sweeps import api

    return getattr(api, name)
