"""MLflow's own UI, on loopback."""

import os
import socket
import sys
from typing import NoReturn

from asc.errors import InputError
from sweeps.environment import mlflow_server_environment
from sweeps.tracking.database import database_uri, follow_move
from sweeps.workspace import Workspace

HOST = "127.0.0.1"
DATABASE_VARIABLE = "SCENESWEEP_DATABASE"


def serve(workspace: Workspace, port: int) -> NoReturn:
    """Becomes MLflow's server, so that signals reach it directly."""
    if not workspace.tracking_database.exists():
        raise InputError(
            f"{workspace.root} has no {workspace.tracking_database.name}. Its studies were tracked elsewhere."
        )
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot use port {port} ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    follow_move(workspace)
    print(f"MLflow starts at http://{HOST}:{port} in a few seconds. Ctrl-C stops it.", flush=True)
    options = [
        "--backend-store-uri",
        database_uri(workspace.tracking_database),
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    options += ["--artifacts-destination", str(workspace.tracking_artifacts), "--app-name", "scenesweep"]
    options += ["--uvicorn-opts", "--no-access-log"]
    first_page = {DATABASE_VARIABLE: str(workspace.tracking_database)}
    # The server's processes would import any module of the working folder in place of a library.
    os.chdir("/")
    os.execve(
        sys.executable, [sys.executable, "-m", "mlflow", "server", *options], mlflow_server_environment() | first_page
    )
