"""Starts a private local Ray, or joins a cluster."""

import logging
import os
import shlex
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from asc.errors import InputError
from asc.variables import environment
from sweeps.environment import (
    ANY_RAY,
    LOCAL_RAY,
    joining_environment,
    log_levels,
    private_ray_home,
    without_credentials,
)
from sweeps.execution.addresses import await_head, host_and_port
from sweeps.shadowing import describe_shadowing

if TYPE_CHECKING:
    from ray.job_config import JobConfig

# Workers map the features from disk, so the object store holds next to nothing.
OBJECT_STORE_BYTES = 100_000_000


def ray_is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def check_address(address: str | None) -> None:
    """Refuses an address that cannot be joined, because it is no head's or because this program has joined another."""
    if address and "://" in address:
        raise InputError(
            f"--address {address}: the driver must run on a node of the cluster, with `auto` or HOST:PORT. From "
            "elsewhere, submit it as a Ray job."
        )
    if address and address != "auto" and ray_is_running():
        joined = sys.modules["ray"].get_runtime_context().gcs_address
        if not _endpoints(address) & _endpoints(joined):
            raise InputError(
                f"This program is connected to the Ray at {joined}, and so cannot use {address}. Leave the address "
                "out, or call ray.shutdown() first."
            )


def _endpoints(address: str) -> set[object]:
    try:
        return {found[4][:2] for found in socket.getaddrinfo(*host_and_port(address))}
    except OSError:
        return set()


@contextmanager
def connected(address: str | None, relay_output: bool = False) -> Iterator[None]:
    """A Ray that the calling program has already started is used as it is, and left running.

    With `relay_output`, what the workers of a local Ray print is printed here too.
    """
    check_address(address)
    with ExitStack() as stack:
        if not ray_is_running():
            stack.callback(_reread_environment)
            stack.enter_context(environment(ANY_RAY | (joining_environment() if address else LOCAL_RAY)))
            # Importing Ray replaces this hook.
            stack.callback(setattr, sys, "excepthook", sys.excepthook)
            import ray

            stack.enter_context(_hooks_restored())
            home = stack.enter_context(private_ray_home())
            stack.callback(ray.shutdown)
            _reread_environment()
            # Ray shows the driver's command line, with any password in it, in its list of jobs.
            entrypoint = without_credentials(shlex.join(sys.argv))
            with _own_sigterm_handler(), patch("ray._private.utils.get_entrypoint_name", lambda: entrypoint):
                if address:
                    _join(address)
                else:
                    _start_local(home, relay_output)
        if problem := describe_shadowing(_workers_import_folders()):
            raise InputError(problem)
        yield


def _reread_environment() -> None:
    """Ray reads these settings once, and the calling program may use it before or after us with others."""
    from ray._common.utils import env_bool
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    ray_constants.ENABLE_RAY_CLUSTER = env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, True)
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _hooks_restored() -> Iterator[None]:
    """`ray.init` changes its logger's level, and what `breakpoint()` calls. It leaves them so."""
    debugger = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}
    with log_levels({"ray": logging.getLogger("ray").level}), environment(debugger):
        yield


def _start_local(home: Path, relay_output: bool) -> None:
    import joblib
    import ray

    real_home = str(Path.home())
    # One machine needs neither a dashboard nor an autoscaler, which would take seconds to start.
    unneeded = ["start_api_server", "start_monitor", *([] if relay_output else ["start_log_monitor"])]
    skipped: dict[str, Any] = dict.fromkeys(unneeded, lambda *arguments, **options: None)
    with environment({"HOME": str(home)}), patch.multiple("ray._private.node.Node", **skipped):
        ray.init(
            address="local",
            # Ray counts the machine's cores, not those that Slurm or taskset allow.
            num_cpus=joblib.cpu_count(),
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=relay_output,
            runtime_env={"env_vars": {"HOME": real_home}},
            job_config=_job_with_own_import_path(),
            _temp_dir=str(home),
        )


def _join(address: str) -> None:
    import ray

    if address != "auto":
        await_head(address)
    try:
        ray.init(
            address=address, logging_level=logging.ERROR, log_to_driver=False, job_config=_job_with_own_import_path()
        )
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None


def _workers_import_folders() -> list[str]:
    """Returns the folders that the running Ray puts before the libraries on each worker's path."""
    job = sys.modules["ray"].get_runtime_context().worker.core_worker.get_job_config()
    return list(reversed(job.py_driver_sys_path))


def _job_with_own_import_path() -> "JobConfig":
    """Returns a job whose workers import from the working folder only if the driver does. Ray's own always would."""
    from ray.job_config import JobConfig

    class Job(JobConfig):
        def _serialize(self) -> Any:
            own = {Path(folder).resolve() for folder in sys.path}
            self._py_driver_sys_path = [folder for folder in self._py_driver_sys_path if Path(folder).resolve() in own]
            return super()._serialize()

    return Job()


@contextmanager
def _own_sigterm_handler() -> Iterator[None]:
    """`ray.init` installs a handler that exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
