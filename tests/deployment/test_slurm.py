"""`docker/slurm.sh` on a real Slurm, whose nodes find their own names at 127.0.1.1."""

import pytest
from support.cluster_study import Study, ends, trial_processes
from support.hosts import ip, open_hosts
from support.processes import wait_for
from support.slurm import NODES, Slurm
from support.stack import DOCKER

pytestmark = pytest.mark.cluster


@pytest.fixture
def hosts(tmp_path_factory):
    with open_hosts(tmp_path_factory.mktemp("logs"), as_on_debian=True) as hosts:
        yield hosts


def test_both_nodes_train_and_the_job_requeues_and_resumes_to_the_same_results(
    hosts, tiny, corpus, tmp_path, on_one_machine
):
    slurm, study, log = Slurm(hosts), Study(hosts, tiny, corpus, tmp_path / "runs"), tmp_path / "job.log"
    # With this interval, a checkpoint can only come from the signal.
    script = [DOCKER / "slurm.sh", *study.arguments(), "--set=resources.checkpoint_seconds=1000"]
    job = slurm.call("sbatch", "--parsable", "--nodes=2", "--cpus-per-task=1", f"--output={log}", *script)
    wait_for(lambda: len(study.adapting()) == 2)
    assert [len(trial_processes(hosts, node)) for node in NODES] == [1, 1]

    # Slurm sends this signal three minutes before the time limit.
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    assert slurm.await_state(job, "PENDING", "COMPLETED", "FAILED")["Restarts"] == "1", log.read_text()
    assert len(list(study.out.glob("store/checkpoints/*.checkpoint"))) == 2

    # A requeued job would wait two minutes. Slurm refuses one that starts within the second in which it ended.
    slurm.call("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    assert slurm.await_state(job, "COMPLETED", "FAILED")["JobState"] == "COMPLETED", log.read_text()
    study.assert_equals(on_one_machine)
    assert "joined" not in log.read_text() and "2 trainings to run" in log.read_text()
    wait_for(lambda: [len(hosts.pids(node)) for node in NODES] == [1, 1], 30)
    assert not list(hosts.folder.glob("ray*/ray_bootstrap_config.yaml"))


def test_a_job_with_bad_input_fails_at_once(hosts, tmp_path):
    slurm, log = Slurm(hosts), tmp_path / "job.log"
    job = slurm.call("sbatch", "--parsable", "--nodes=2", f"--output={log}", DOCKER / "slurm.sh", "--no-such-option")
    assert slurm.await_state(job, "COMPLETED", "FAILED")["ExitCode"] == "2:0" and "No such option" in log.read_text()


def test_a_head_with_several_addresses_takes_that_of_its_default_route_or_refuses(hosts):
    head = ["-n", f"{hosts.prefix}-head"]
    ip(*head, "link", "add", "docker0", "up", "type", "veth", "peer", "container")
    ip(*head, "link", "set", "container", "up")
    ip(*head, "address", "add", "172.17.0.1/16", "dev", "docker0")
    printed = ends(hosts.start("head", ["scenesweep", "node", "head"]), 2)
    assert all(word in printed for word in ("10.77.0.2", "172.17.0.1", "--node-ip-address"))

    ip(*head, "route", "add", "default", "dev", "eth0")
    code = "from sweeps.execution.addresses import outward_address; print(outward_address())"
    assert ends(hosts.start("head", ["python", "-c", code])) == "10.77.0.2\n"

    for interface in ("eth0", "docker0"):
        ip(*head, "link", "set", interface, "down")
    assert "only loopback" in ends(hosts.start("head", ["scenesweep", "node", "head"]), 2)
