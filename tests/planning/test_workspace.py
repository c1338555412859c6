import json
import subprocess
import sys
import threading

import pytest
from support.processes import wait_for

import sweeps
from sweeps.workspace import Workspace
from trainables.node import library_versions, node_problems

HOLD = (
    "import sys, time; from sweeps.workspace import Workspace\nwith Workspace.at(sys.argv[1]).held('first', print): "
    "time.sleep(600)"
)


def test_a_second_driver_names_the_holder_and_gets_in_when_it_dies(tmp_path):
    holder, workspace, said = subprocess.Popen([sys.executable, "-c", HOLD, tmp_path]), Workspace.at(tmp_path), []

    def second():
        with workspace.held("second", said.append):
            said.append("in")

    waiter = threading.Thread(target=second)
    try:
        wait_for(workspace.exists)
        waiter.start()
        wait_for(lambda: said)
        assert len(said) == 1 and f"first (process {holder.pid} on " in said[0]
    finally:
        holder.kill()
        holder.wait()
    waiter.join(30)
    assert said[-1] == "in" and workspace.driver() is None


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "workspace.json").write_text(json.dumps({"format": 99, "id": "0" * 32}))
    for call in (
        lambda: sweeps.status(tmp_path),
        lambda: sweeps.run("demo", out=tmp_path),
        lambda: sweeps.clean(tmp_path),
    ):
        with pytest.raises(sweeps.InputError, match="has format 99"):
            call()


def test_a_node_with_other_versions_is_named(tmp_path):
    assert node_problems(str(tmp_path), library_versions()) == []
    (problem,) = node_problems(str(tmp_path), library_versions() | {"torch": "1.0"})
    assert problem.endswith(f"has torch {library_versions()['torch']}, the driver 1.0")
