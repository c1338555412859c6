"""Keeps Ray and MLflow on this machine. Left alone, both reach beyond it, so this runs before either is imported."""

import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MLFLOW_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
ANY_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would ship the working directory and start every worker through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Ray reads the token once per process, so every local cluster of this process has the same one.
LOCAL_RAY = {
    # Despite its name this holds on Linux too: Ray takes the loopback address and does not look for an outward one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


def joining_environment() -> dict[str, str]:
    """A token is of no use unless its mode is switched on too."""
    return {"RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token")} if "RAY_AUTH_TOKEN" in os.environ else {}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_ray_home() -> Iterator[Path]:
    """A Ray head asks cloud metadata services where it runs, unless its home folder holds this file.

    Ray's sockets go here too, and their paths are limited to 107 bytes, so a long TMPDIR is passed over.
    """
    parent = tempfile.gettempdir()
    with tempfile.TemporaryDirectory(
        prefix="ray", dir=parent if len(parent) <= 24 else "/tmp", ignore_cleanup_errors=True
    ) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}\n")
        yield Path(home)


def mlflow_server_environment() -> dict[str, str]:
    """MLflow's server opens the Docker socket whenever it finds `docker` on its PATH."""
    return {**os.environ, **MLFLOW_OFFLINE, "PATH": os.devnull}


def without_credentials(text: str) -> str:
    return re.sub(r"(?i)(?<=://)\S*@", "***@", re.sub(r"(?i)(?<=password=)[^\s&]+", "***", text))
