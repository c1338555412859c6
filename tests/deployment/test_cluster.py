"""`make test-cluster`: a Ray head, two workers, MLflow and PostgreSQL, each on a host of its own.

After each disturbance the weights and `results.csv` must be an undisturbed run's, and MLflow must have each run once.
"""

import itertools
import json
import os
import random
import shlex
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from support.hosts import Hosts
from support.processes import program, wait_for
from support.stack import DOCKER, Stack

from trainables.store.folders import read_history

pytestmark = pytest.mark.cluster
INTERVAL = 1
EPOCHS = {"pretrain": 10, "adapt": 250}
SETTINGS = [
    "grid={adaptation: [none, CADA]}",
    f"resources.checkpoint_seconds={INTERVAL}",
    *(f"{kind}.epochs={epochs}" for kind, epochs in EPOCHS.items()),
]
ON_CLUSTER, TRACKED = ["--address", "head:6379"], ["--tracking-uri", "http://mlflow:5000"]
RUNS = """
SELECT level.value, runs.status, (SELECT count(*) FROM metrics WHERE run_uuid = runs.run_uuid AND key = 'epoch')
FROM runs JOIN experiments USING (experiment_id) JOIN tags AS level USING (run_uuid)
WHERE level.key = 'level' AND experiments.name = '{}'
"""
EXPECTED_RUNS = {("cell", "FINISHED", 0): 2, ("seed", "FINISHED", 0): 4, ("summary", "FINISHED", 0): 1} | {
    (kind, "FINISHED", epochs): 2 for kind, epochs in EPOCHS.items()
}
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    if os.geteuid():
        program("root, which network namespaces need,")
    # Outside pytest's own folder, which PostgreSQL's user cannot enter.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "small").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", folder / "small"], check=True)
        with closing(Hosts(folder, tmp_path_factory.mktemp("logs"))) as hosts:
            try:
                yield Stack(hosts)
            finally:
                subprocess.run(["umount", "--lazy", folder / "small"], check=True)


class Study:
    def __init__(self, stack, tiny, corpus, out):
        self.stack, self.tiny, self.corpus, self.out, self.name = stack, tiny, corpus, out, f"study{next(NUMBERS)}"

    def arguments(self):
        settings = [part for setting in (*SETTINGS, f"name={self.name}") for part in ("--set", setting)]
        return list(map(str, [self.tiny, "--data", self.corpus, "--out", self.out, *settings]))

    def start(self, *options):
        return self.stack.hosts.start("head", ["scenesweep", "run", *self.arguments(), *options])

    def adapting(self, epochs=20):
        """The drafts of the adaptations that have come this far."""
        return [draft for draft in self.out.glob("store/drafts/*") if len(read_history(draft)) >= epochs]

    def checkpointed(self):
        return [
            draft
            for draft in self.adapting()
            if (self.out / "store" / "checkpoints" / f"{draft.stem}.checkpoint").exists()
        ]

    def outcome(self):
        weights = {path.parent.name: path.read_bytes() for path in self.out.glob("store/stages/*/weights.safetensors")}
        return (self.out / self.name / "results.csv").read_bytes(), weights

    def runs(self):
        local = self.out / "mlflow.db"
        with closing(sqlite3.connect(local) if local.exists() else self.stack.connect()) as database:
            return Counter(map(tuple, database.execute(RUNS.format(self.name)).fetchall()))

    def assert_equals(self, undisturbed):
        assert self.outcome() == undisturbed.outcome()
        assert self.runs() == EXPECTED_RUNS
        assert not list(self.out.glob("store/checkpoints/*.checkpoint"))


def ends(process, status=0):
    assert process.wait(240) == status, process.log.read_text()
    return process.log.read_text()


def trial_processes(stack, host):
    found = []
    for pid in stack.hosts.pids(host):
        with suppress(psutil.Error):
            found += [pid] * ("Trainable" in " ".join(psutil.Process(pid).cmdline()))
    return found


@pytest.fixture(scope="module")
def undisturbed(stack, tiny, corpus, tmp_path_factory):
    study = Study(stack, tiny, corpus, tmp_path_factory.mktemp("undisturbed"))
    driver = study.start(*ON_CLUSTER, "--tracking-uri", "http://someone:hunter2@mlflow:5000")
    wait_for(lambda: trial_processes(stack, "worker1") and trial_processes(stack, "worker2"))
    study.printed = ends(driver)
    return study


@pytest.fixture
def study(stack, tiny, corpus, tmp_path, undisturbed):
    return Study(stack, tiny, corpus, tmp_path)


def test_a_study_runs_on_both_workers_and_its_credentials_reach_no_file(undisturbed):
    assert undisturbed.runs() == EXPECTED_RUNS and len(set(undisturbed.outcome()[1].values())) == 4
    assert list(undisturbed.stack.hosts.folder.glob("artifacts/**/report.html"))
    jobs = ends(
        undisturbed.stack.hosts.start(
            "head", ["ray", "job", "list", "--address=http://head:8265"], RAY_AUTH_MODE="token"
        )
    )
    assert "http://***@mlflow" in jobs and "hunter2" not in jobs + undisturbed.printed
    assert not [path for path in undisturbed.out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_killed_worker_costs_at_most_one_checkpoint_interval(study, undisturbed):
    driver = study.start(*ON_CLUSTER, *TRACKED)
    drafts = wait_for(study.checkpointed)
    time.sleep(0.7 * INTERVAL)
    for pid in trial_processes(study.stack, "worker1") + trial_processes(study.stack, "worker2"):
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
        study.stack.hosts.power_off(host)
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
    study.out = study.stack.hosts.folder / "small" / "runs"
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
    hosts, api = study.stack.hosts, "--address=http://head:8265"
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
        study.stack.hosts.power_off(host)
        worker = study.stack.start_worker(host, null_gpu=True, NULL_GPU_DRIVER=driver)
        wait_for(lambda: "Ray runtime started" in worker.log.read_text())  # noqa: B023
    printed = ends(study.start(*ON_CLUSTER, "--set=resources.acceleration=captured", "--set=adapt.epochs=2"))
    assert printed.count("get no work") == 1 and "GPU 0 of worker1" in printed and "worker2" not in printed
    stages = [json.loads(path.read_text()) for path in study.out.glob("store/stages/*/stage.json")]
    assert len(stages) == 8 and {stage["hardware"] for stage in stages} == {"Null GPU"}


def test_the_slurm_script_checkpoints_and_requeues_before_the_time_limit(study, undisturbed, tmp_path_factory):
    """Last, since it brings its own cluster. `srun` and `scontrol` are stand-ins: no Slurm runs here."""
    hosts, tools = study.stack.hosts, tmp_path_factory.mktemp("slurm")
    for host in ("head", "worker1", "worker2"):
        hosts.power_off(host)
    nodes = "\n".join(
        f'{shlex.join(hosts.prefix_for(host))} "$@" --num-cpus=1 --num-gpus=0 & tasks="$tasks $!"'
        for host in ("worker1", "worker2")
    )
    (tools / "srun").write_text(f"#!/bin/sh\nshift 2\n{nodes}\ntrap 'kill $tasks; wait' TERM\nwait\n")
    (tools / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tools}/calls\n')
    for name in ("srun", "scontrol"):
        (tools / name).chmod(0o755)
    job = [shutil.which("bash"), DOCKER / "slurm.sh", *study.arguments(), "--set", "resources.checkpoint_seconds=1000"]
    variables = {"SLURM_JOB_ID": "42", "SLURM_CPUS_PER_TASK": "1", "PATH": f"{tools}:{hosts.environment['PATH']}"}

    batch = hosts.start("head", job, **variables)
    wait_for(study.adapting)
    batch.send_signal(signal.SIGUSR1)
    ends(batch, 130)
    assert (tools / "calls").read_text() == "requeue 42\n" and list(study.out.glob("store/checkpoints/*.checkpoint"))
    wait_for(lambda: not any(map(hosts.pids, ("head", "worker1", "worker2"))), 30)
    ends(hosts.start("head", job, **variables))
    study.assert_equals(undisturbed)
    assert (tools / "calls").read_text() == "requeue 42\n"
