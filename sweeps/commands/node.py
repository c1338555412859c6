"""`scenesweep node`: `ray start`, with a token required, no call home and only the cores that the job was given."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

from asc.errors import InputError
from sweeps.environment import ANY_RAY, private_ray_home
from sweeps.execution.addresses import await_head, outward_address, worker_address
from sweeps.execution.connection import OBJECT_STORE_BYTES

MIN_TOKEN_CHARACTERS = 16
# A job that is stopped gets this long to checkpoint. Ray's own default is 3 s.
JOB_STOP_SECONDS = 90


def run_node(address: str | None, ray_options: Sequence[str]) -> int:
    """Run a head, or a worker of the head at `address`, until it is stopped. Later options win over earlier ones."""
    import joblib

    if len(os.environ.get("RAY_AUTH_TOKEN", "")) < MIN_TOKEN_CHARACTERS:
        raise InputError(
            "Whoever reaches Ray's ports can run code there. Set RAY_AUTH_TOKEN to the same secret of at least "
            f"{MIN_TOKEN_CHARACTERS} characters on every node, such as the output of `openssl rand -hex 32`."
        )
    # Ray would take the address that routes to the internet, which a cluster's nodes may not have.
    if not any(option.startswith("--node-ip-address") for option in ray_options):
        ray_options = [f"--node-ip-address={worker_address(address) if address else outward_address()}", *ray_options]
    elif address:
        await_head(address)
    with private_ray_home() as home:
        role = [f"--address={address}"] if address else ["--head", f"--ray-client-server-port={_free_port()}"]
        options = [
            f"--temp-dir={home}",
            f"--num-cpus={joblib.cpu_count()}",
            f"--object-store-memory={OBJECT_STORE_BYTES}",
            # The system picks free ports, so that two jobs can share a machine.
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        variables = {
            "RAY_JOB_STOP_WAIT_TIME_S": str(JOB_STOP_SECONDS),
            **os.environ,
            **ANY_RAY,
            "RAY_AUTH_MODE": "token",
        }
        # With -P, no module of the working folder is imported in place of a library.
        node = subprocess.Popen(
            [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block", *role, *options, *ray_options],
            env=variables if address else variables | {"HOME": str(home)},
        )
        return _supervise(node)


def _supervise(node: subprocess.Popen[bytes]) -> int:
    """Waits for the node, and returns its status. If a signal stops the node, the status is 0 and not Ray's 1."""
    stopped = False

    def stop(number: int, frame: object) -> None:
        nonlocal stopped
        stopped = True
        node.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    status = node.wait()
    return 0 if stopped else status


def _free_port() -> int:
    """For the one service that takes no port 0 and cannot be switched off."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
