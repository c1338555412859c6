"""Runs the command and other programs, and waits for them."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest


def command(*arguments):
    return [sys.executable, "-m", "sweeps", *map(str, arguments)]


def scenesweep(*arguments, status=0, **options):
    process = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=500, **options)
    assert process.returncode == status, process.stderr
    return process


def lacking(what):
    """CI has all that a test needs, so there a lack is a failure."""
    (pytest.fail if os.environ.get("SCENESWEEP_TEST_PROGRAMS") else pytest.skip)(f"this test needs {what}")


def program(name):
    return shutil.which(name) or lacking(name)


def wait_for(condition, seconds=120, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
