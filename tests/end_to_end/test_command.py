"""`scenesweep run` as a process of its own."""

import ipaddress
import json
import os
import re
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient
from support.processes import command, lacking, program, scenesweep, wait_for

import sweeps

ONE_CHAIN = ["--seeds", "1", "--set", "grid={adaptation: [ADA]}"]


def test_the_demo_shows_the_device_gap_and_its_repair(demo):
    out, process = demo
    results = pd.read_csv(out / "demo" / "results.csv")
    means = results.groupby(["domain", "normalization", "adaptation", "setting"])["accuracy"].mean()
    assert len(results) == 19 * 3 * 5
    assert means["source", "none", "none", "independent"] > 85
    assert means["target", "none", "none", "independent"] < 65
    assert means["target", "MVN", "ADA", "dependent"] > 85
    assert "The audio is synthetic" in process.stdout
    assert process.stdout.startswith((out / "demo" / "table.md").read_text())
    assert "Done: pretrain 6/6" in process.stderr and "\x1b" not in process.stderr
    assert all(
        (out / "demo" / name).stat().st_size for name in ("figure2.png", "figure2.pdf", "tests.csv", "report.html")
    )
    assert sweeps.status(out)["studies"]["demo"]["adapt"] == {"done": 30, "running": 0, "waiting": 0, "failed": 0}


def beyond_loopback(trace):
    addresses = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace)
    parsed = {ipaddress.ip_address((four or six).removeprefix("::ffff:")) for four, six in addresses}
    return {str(address) for address in parsed if not address.is_loopback} | set(
        re.findall(r"[\w/]*docker\.sock", trace)
    )


def test_the_trace_reader_sees_what_it_should():
    trace = (
        'bind(3, {sin_addr=inet_addr("0.0.0.0")}) inet_pton(AF_INET6, "::", inet_pton(AF_INET6, "::ffff:127.0.0.1", '
        'sun_path="/run/docker.sock"'
    )
    assert beyond_loopback(trace) == {"0.0.0.0", "::", "/run/docker.sock"}


def test_a_local_run_opens_nothing_beyond_loopback(tiny, corpus, tmp_path):
    """In a network namespace that has only loopback, so that a regression could send nothing either."""
    isolated = [
        program("unshare"),
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        f'{program("ip")} link set lo up && exec "$@"',
        "sh",
    ]
    if subprocess.run([*isolated, "true"]).returncode:
        lacking("a kernel that allows network namespaces")
    traced = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=connect,bind,listen", "-o", tmp_path / "trace"]
    subprocess.run(
        [*isolated, *traced, *command("run", tiny, "--data", corpus, "--out", tmp_path, *ONE_CHAIN)],
        check=True,
        timeout=400,
    )
    trace = (tmp_path / "trace").read_text()
    assert "127.0.0.1" in trace and "listen(" in trace
    assert beyond_loopback(trace) == set()


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.cluster)])
@pytest.mark.slow
def test_curves_are_live_and_a_stopped_run_leaves_nothing_behind(tiny, corpus, tmp_path, stop):
    endless = ["run", tiny, "--data", corpus, "--out", tmp_path, *ONE_CHAIN, "--set", "adapt.epochs=1000000"]
    driver = subprocess.Popen(command(*endless), stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        wait_for(
            lambda: (
                (tmp_path / "tiny" / "study.json").exists()
                and sweeps.status(tmp_path)["studies"]["tiny"]["adapt"]["running"]
            )
        )
        assert f"process {driver.pid}" in json.loads(scenesweep("status", "--out", tmp_path, "--json").stdout)["driver"]
        wait_for(lambda: list(tmp_path.glob("store/drafts/*/history.jsonl")))
        time.sleep(3)
        client = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
        (run,) = wait_for(lambda: client.search_runs(["1"], "tags.level = 'adapt' and metrics.epoch > 0"))
        assert run.info.status == "RUNNING"
        children = psutil.Process(driver.pid).children(recursive=True)
    finally:
        # A terminal sends Ctrl-C to the whole process group.
        (os.killpg if stop == signal.SIGINT else os.kill)(driver.pid, stop)
        try:
            printed = driver.communicate(timeout=60)[1]
        finally:
            driver.kill()
    assert driver.returncode == 130, printed
    assert len(list(tmp_path.glob("store/checkpoints/*.checkpoint"))) == 1
    assert "To resume:\n  scenesweep run" in printed and "Traceback" not in printed
    assert client.get_run(run.info.run_id).info.status == "KILLED"
    wait_for(
        lambda: not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE], 20
    )
    states = sweeps.status(tmp_path)
    assert states["driver"] is None and (
        states["studies"]["tiny"]["pretrain"]["done"],
        states["studies"]["tiny"]["adapt"]["waiting"],
    ) == (1, 1)
