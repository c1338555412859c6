"""Studies: their files, their stage graph, their runs on Ray Tune, their tracking and the command line."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from sweeps.shadowing import describe_shadowing

if TYPE_CHECKING:
    from analysis.errors import ResultsError
    from asc.errors import InputError
    from sweeps.api.data import check_data, fetch_data
    from sweeps.api.models import export, load_model, predict
    from sweeps.api.results import compare, open_study, report
    from sweeps.api.studies import StagesFailed, debug, init, local_ray, plan, prepare, run
    from sweeps.api.upkeep import clean, doctor, status

__all__ = [
    "InputError",
    "ResultsError",
    "StagesFailed",
    "check_data",
    "clean",
    "compare",
    "debug",
    "doctor",
    "export",
    "fetch_data",
    "init",
    "load_model",
    "local_ray",
    "open_study",
    "plan",
    "predict",
    "prepare",
    "report",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    if problem := describe_shadowing(sys.path):
        raise ImportError(problem)
    # The API loads on first use, so that `scenesweep --help` does not wait for the libraries.
    parts = (f"sweeps.api.{part}" for part in ("studies", "results", "models", "data", "upkeep"))
    modules = map(importlib.import_module, ("asc.errors", "analysis.errors", *parts))
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
