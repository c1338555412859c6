"""Keeps Ray, MLflow and ONNX Runtime on this machine. Left alone, each reaches beyond it once it is imported."""

import logging
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from asc.variables import environment

MLFLOW_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
# The user's own values of these stand.
MLFLOW_CLIENT_DEFAULTS = {
    # With MLflow's own retries, a server that is down would hold each call for minutes. The writer retries instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Importing MLflow would otherwise close the calling program's log handlers.
    "MLFLOW_CONFIGURE_LOGGING": "false",
}
ONNX_RUNTIME_OFFLINE = {"ORT_DISABLE_TELEMETRY": "1"}
ANY_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would ship the working directory and start every worker through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Some of Ray's own channels would go through HTTPS_PROXY, even on loopback. An empty value switches that off.
    "grpc_proxy": "",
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
def environment_restored() -> Iterator[None]:
    """Undoes whatever a call of the API sets in the environment. Merely importing some libraries does that."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def log_levels(levels: Mapping[str, int]) -> Iterator[None]:
    before = {name: logging.getLogger(name).level for name in levels}
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    try:
        yield
    finally:
        for name, level in before.items():
            logging.getLogger(name).setLevel(level)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """MLflow is imported and called only within this. Its errors reach the user as one line of ours."""
    defaults = {name: os.environ.get(name, value) for name, value in MLFLOW_CLIENT_DEFAULTS.items()}
    with environment(defaults | MLFLOW_OFFLINE), log_levels({"mlflow": logging.CRITICAL, "alembic": logging.WARNING}):
        yield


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
