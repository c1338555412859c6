"""`make test-cluster`: a Ray head, two workers, MLflow and PostgreSQL, each on a host of its own.

After each disturbance the weights and `results.csv` must be an undisturbed run's, and MLflow must have each run once.
"""

import json
import os
import random
import shlex
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from support.cluster_study import EXPECTED_RUNS, INTERVAL, Study, ends, trial_processes
from support.hosts import open_hosts
from support.processes import wait_for
from support.stack import Stack

from trainables.store.folders import read_history

pytestmark = pytest.mark.cluster
ON_CLUSTER, TRACKED = ["--address", "head:6379"], ["--tracking-uri", "http://mlflow:5000"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with open_hosts(tmp_path_factory.mktemp("logs")) as hosts:
        (small := hosts.folder / "small").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", small], check=True)
        try:
            yield Stack(hosts)
        finally:
            subprocess.run(["umount", "--lazy", small], check=True)


@pytest.fixture(scope="module")
def undisturbed(stack, tiny, corpus, tmp_path_factory):
    study = Study(stack.hosts, tiny, corpus, tmp_path_factory.mktemp("undisturbed"), stack)
    driver = study.start(*ON_CLUSTER, "--tracking-uri", "http://someone:hunter2@mlflow:5000")
    wait_for(lambda: trial_processes(stack.hosts, "worker1") and trial_processes(stack.hosts, "worker2"))
    study.printed = ends(driver)
    return study


@pytest.fixture
def study(stack, tiny, corpus, tmp_path, undisturbed):
    return Study(stack.hosts, tiny, corpus, tmp_path, stack)


def test_a_study_runs_on_both_workers_and_its_credentials_reach_no_file(undisturbed):
    assert undisturbed.runs() == EXPECTED_RUNS and len(set(undisturbed.outcome()[1].values())) == 4
    assert list(undisturbed.hosts.folder.glob("artifacts/**/report.html"))
    jobs = ends(
        undisturbed.hosts.start("head", ["ray", "job", "list", "--address=http://head:8265"], RAY_AUTH_MODE="token")
    )
    assert "http://***@mlflow" in jobs and "hunter2" not in jobs + undisturbed.printed
    assert not [path for path in undisturbed.out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_killed_worker_costs_at_most_one_checkpoint_interval(study, undisturbed):
    driver = study.start(*ON_CLUSTER, *TRACKED)
    drafts = wait_for(study.checkpointed)
    time.sleep(0.7 * INTERVAL)
    for pid in trial_processes(study.hosts, "worker1") + trial_processes(study.hosts, "worker2"):
        os.kill(pid, signal.SIGKILL)
    before = {draft.stem: read_history(draft) for draft in drafts}
    ends(driver)
    study.assert_equals(undisturbed)
    for key, reached in before.items():
        # An epoch that was trained again has a new time.
        kept = [
            old
            for old, new in zip(reached, read_history(study.out / "store" / "stages" / key), strict=False)
            if old == new
        ]
        assert kept and reached[-1]["time"] - kept[-1]["time"] <= INTERVAL + 0.5


def test_the_work_of_killed_nodes_goes_to_one_that_joins_while_tracking_is_down(study, undisturbed):
    driver = study.start(*ON_CLUSTER, *TRACKED)
    wait_for(lambda: study.adapting() and study.runs())
    for host in ("mlflow", "worker1", "worker2"):
        study.hosts.power_off(host)
    for host in ("worker1", "worker2"):
        study.stack.start_worker(host)
    wait_for(lambda: "MLflow cannot be written" in driver.log.read_text())
    study.stack.start_mlflow()
    ends(driver)
    study.assert_equals(undisturbed)


def test_the_driver_is_killed_at_20_random_moments(study, undisturbed):
    chance, out = random.Random(0), study.out
    # Random delays after each landmark, so that the kills fall in every phase however fast the machine is.
    landmarks = [
        (5, 1.0, lambda: (out / "workspace.json").exists()),
        (3, 0.3, lambda: list(out.glob("store/features/*"))),
        (3, 3.0, lambda: (out / study.name / "study.json").exists()),
        (1, 0.3, lambda: study.adapting(1)),
        (4, 0.8, lambda: [draft for draft in study.adapting(1) if draft.name not in stale]),
        (4, 2.5, lambda: (out / study.name / "results.csv").exists() and "trainings to run" in driver.log.read_text()),
    ]
    endings = []
    for kills, delay, reached in landmarks:
        for _ in range(kills):
            stale = {draft.name for draft in out.glob("store/drafts/*")}
            driver = study.start(*ON_CLUSTER)
            wait_for(lambda: reached() or driver.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, delay))
            driver.kill()
            endings.append(driver.wait())
    # A fast machine may finish a run before its kill.
    assert set(endings) <= {0, -signal.SIGKILL} and len(endings) == 20 and endings.count(0) <= 4
    ends(study.start(*ON_CLUSTER))
    study.assert_equals(undisturbed)


def test_a_full_disk_stops_the_run_and_truncated_files_are_made_again(study, undisturbed):
    study.out = study.hosts.folder / "small" / "runs"
    driver, filler = study.start(*ON_CLUSTER), study.out.with_name("filler")
    wait_for(study.checkpointed)
    with filler.open("ab", buffering=0) as file:
        while driver.poll() is None:
            with suppress(OSError):
                file.write(bytes(1 << 20))
                continue
            time.sleep(0.01)
    printed = ends(driver, 1)
    assert "No space left on device" in printed and "Traceback" not in printed
    filler.unlink()
    for path in (
        min(study.out.glob("store/checkpoints/*.checkpoint")),
        min(study.out.glob("store/stages/*/weights.safetensors")),
    ):
        os.truncate(path, path.stat().st_size // 2)
    assert "was damaged" in ends(study.start(*ON_CLUSTER))
    study.assert_equals(undisturbed)


def test_a_job_outlives_its_terminal(study, undisturbed):
    hosts, api = study.hosts, "--address=http://head:8265"
    command = shlex.join(["scenesweep", "run", *study.arguments(), "--address", "auto", *TRACKED])
    submit = ["ray", "job", "submit", api, "--no-wait", f"--submission-id={study.name}", "--", "sh", "-c", command]
    assert not hosts.succeeds("mlflow", submit, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="not the cluster's token")
    ends(hosts.start("mlflow", submit, RAY_AUTH_MODE="token"))
    assert not (study.out / study.name / "results.csv").exists()
    assert "succeeded" in ends(
        hosts.start("mlflow", ["ray", "job", "logs", api, "--follow", study.name], RAY_AUTH_MODE="token")
    )
    study.assert_equals(undisturbed)


def test_a_workspace_that_the_nodes_do_not_share_is_refused(study):
    study.out = study.stack.unshared / "runs"
    printed = ends(study.start(*ON_CLUSTER), 2)
    assert "worker1 does not see the workspace" in printed and "worker2 does not see" in printed


def test_a_node_whose_gpu_cannot_be_used_is_named_and_gets_no_work(study):
    for host, driver in (("worker1", "12020"), ("worker2", "13000")):
        study.hosts.power_off(host)
        worker = study.stack.start_worker(host, null_gpu=True, NULL_GPU_DRIVER=driver)
        wait_for(lambda: "Ray runtime started" in worker.log.read_text())  # noqa: B023
    printed = ends(study.start(*ON_CLUSTER, "--set=resources.acceleration=captured", "--set=adapt.epochs=2"))
    assert printed.count("get no work") == 1 and "GPU 0 of worker1" in printed and "worker2" not in printed
    stages = [json.loads(path.read_text()) for path in study.out.glob("store/stages/*/stage.json")]
    assert len(stages) == 8 and {stage["hardware"] for stage in stages} == {"Null GPU"}
