"""The process of the `scenesweep` command: how it starts and how it ends."""

import atexit
import faulthandler
import gc
import os
import sys
from io import TextIOWrapper
from typing import NoReturn

from sweeps.cli.statuses import BAD_INPUT, FAILED
from sweeps.shadowing import describe_shadowing


def main() -> None:
    # A module that hides one of ours would break the imports below.
    if problem := describe_shadowing(sys.path):
        _fail(problem, BAD_INPUT)
    from analysis.errors import ResultsError
    from asc.errors import InputError
    from sweeps.cli.app import app
    from trainables.worker import tune_process

    # A user's code is tried in this process, and a crash in it must show where it happened.
    faulthandler.enable(all_threads=False)
    tune_process()
    # Tables hold signs such as ± and λ, which the locale may lack.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # This runs last of all. After it, Triton would list the objects that `gc.freeze` keeps as leaks.
    atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))
    try:
        app(prog_name="scenesweep")
    except (InputError, ResultsError) as error:
        _fail(error, BAD_INPUT)
    except OSError as error:
        _fail(error, FAILED)
    finally:
        # Or the interpreter would search every library's objects for garbage on its way out.
        gc.freeze()


def _fail(cause: object, status: int) -> NoReturn:
    print(f"Error: {cause}", file=sys.stderr)
    sys.exit(status)
