"""Ray's real autoscaler, with no workers at first. Its provider for tests starts each node as processes on the head."""

import json
import sys

import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from support.cluster_study import Study, ends
from support.hosts import open_hosts
from support.processes import wait_for
from support.stack import DOCKER, NULL_GPU

pytestmark = pytest.mark.cluster
AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
}
HEAD = "10.77.0.2:6379"
PROVIDER = {
    # As `fake_multinode`, it would need a file of defaults that Ray's wheel lacks.
    "type": "external",
    "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
    "gcs_address": HEAD,
    "use_node_id_as_ip": True,
    "launch_multiple": True,
    "disable_node_updaters": True,
    "disable_launch_config_check": True,
}


@pytest.fixture
def study(tiny, corpus, tmp_path, tmp_path_factory):
    with open_hosts(tmp_path_factory.mktemp("logs")) as hosts:
        yield Study(hosts, tiny, corpus, tmp_path)


def start_head(hosts, resources=None, prefix=()):
    """The autoscaler gets the settings that Ray derives from `kuberay.yaml`, with any other worker `resources`."""
    job = yaml.safe_load((DOCKER / "kuberay.yaml").read_text())
    assert job["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"]
    cluster = {"metadata": job["metadata"] | {"namespace": "default"}, "spec": job["spec"]["rayClusterSpec"]}
    settings = _derive_autoscaling_config_from_ray_cr(cluster)
    types = settings["available_node_types"]
    types[FAKE_HEAD_NODE_TYPE] = types.pop(settings["head_node_type"])
    # The provider fails to start a node that is given an amount of memory.
    del types["gpu"]["resources"]["memory"]
    types["gpu"]["resources"] = (resources or types["gpu"]["resources"]) | {"object_store_memory": 100_000_000}
    settings["provider"] = PROVIDER
    settings |= {"head_node_type": FAKE_HEAD_NODE_TYPE, "idle_timeout_minutes": 0.1}
    (hosts.folder / "autoscaler.json").write_text(json.dumps(settings))
    options = ["--num-cpus=0", "--num-gpus=0", "--include-dashboard=false", "--autoscaling-config=autoscaler.json"]
    hosts.start("head", [*prefix, "scenesweep", "node", "head", *options], **AUTOSCALER)


def count_workers(hosts):
    """A raylet's new child has the raylet's command line for a moment, so equal lines count once."""
    return len({line for line in hosts.command_lines("head").values() if "raylet/raylet" in line}) - 1


def test_a_cluster_with_no_gpu_to_offer_grows_with_the_study_and_gives_the_same_results(study, on_one_machine):
    start_head(study.hosts, {"CPU": 1})
    driver = study.start("--address", HEAD)
    seen = set()

    def has_ended():
        seen.add(count_workers(study.hosts))
        return driver.poll() is not None

    wait_for(has_ended, 240)
    printed = ends(driver)
    assert "a node with 1 CPU and 1 GPU." in printed and "a node with 1 CPU." in printed
    assert max(seen) == 2, "Two seeds never have more than two trainings at once."
    study.assert_equals(on_one_machine)
    wait_for(lambda: count_workers(study.hosts) == 0, 40)


def test_the_kuberay_job_gets_a_gpu_and_a_killed_driver_leaves_no_node_running(study):
    start_head(study.hosts, prefix=[sys.executable, NULL_GPU])
    options = ["--address", HEAD, "--set=resources.acceleration=captured", "--set=adapt.epochs=2"]
    ends(study.start(*options))
    stages = [json.loads(path.read_text()) for path in study.out.glob("store/stages/*/stage.json")]
    assert len(stages) == 8 and {stage["hardware"] for stage in stages} == {"Null GPU"}

    driver = study.start(*options, "--set=adapt.epochs=1000000", "--set=resources.pack=1")
    wait_for(lambda: count_workers(study.hosts) >= 2)
    driver.kill()
    wait_for(lambda: count_workers(study.hosts) == 0, 60)


def test_a_run_says_that_no_node_can_be_started_and_waits(study):
    start_head(study.hosts, {"CPU": 1, "GPU": 1, "memory": 1})
    driver = study.start("--address", HEAD)
    wait_for(lambda: "could not start a node" in driver.log.read_text())
    driver.terminate()
    assert "Traceback" not in ends(driver, 130)
