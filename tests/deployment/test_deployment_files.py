"""What can be checked of the files in `docker/` without a Docker engine or Kubernetes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from support.processes import program

DOCKER = Path(__file__).parents[2] / "docker"
SECRETS = {"RAY_AUTH_TOKEN": "token", "POSTGRES_PASSWORD": "password", "SCENESWEEP_DATA": "/corpora"}


def compose_config(variables, tmp_path):
    arguments = [
        program("docker-compose"),
        "--file",
        DOCKER / "compose.yaml",
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    # An address where nothing listens: checking a file needs no engine.
    return subprocess.run(
        arguments,
        env={"PATH": os.defpath, "DOCKER_HOST": f"unix://{tmp_path}/none", **variables},
        capture_output=True,
        text=True,
    )


def test_the_compose_stack_is_valid_and_closed_by_default(tmp_path):
    process = compose_config(SECRETS, tmp_path)
    assert process.returncode == 0, process.stderr
    services = json.loads(process.stdout)["services"]
    assert services.keys() == {"head", "gpu-worker", "cpu-worker", "mlflow", "postgres"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"] * 2
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert all(int(services[name]["shm_size"]) >= 2**30 for name in ("head", "gpu-worker", "cpu-worker"))


def test_one_service_builds_the_image_in_every_profile_and_none_pulls_it(tmp_path):
    services = json.loads(compose_config(SECRETS, tmp_path).stdout)["services"].values()
    ours = [service for service in services if service["image"].startswith("scenesweep")]
    assert [service.get("profiles") for service in ours if "build" in service] == [None]
    assert [service["pull_policy"] for service in ours] == ["never"] * 4


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing, tmp_path):
    process = compose_config({name: value for name, value in SECRETS.items() if name != missing}, tmp_path)
    assert process.returncode != 0 and missing in process.stderr


@pytest.mark.parametrize(("linter", "name"), [("hadolint", "Dockerfile"), ("shellcheck", "slurm.sh")])
def test_linters_pass(linter, name):
    process = subprocess.run([Path(sys.executable).with_name(linter), DOCKER / name], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_the_kuberay_pods_follow_kubernetes_schema_and_the_pinned_ray():
    cluster = yaml.safe_load((DOCKER / "kuberay.yaml").read_text())["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **group["template"]}, "1.33", strict=True)
    assert f"ray=={cluster['rayVersion']}" in (DOCKER.parent / "constraints.txt").read_text().split()
