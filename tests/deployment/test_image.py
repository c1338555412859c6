"""`make test-image`: the real Dockerfile, built by buildah. Debian with this Python stands in for its base image."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import lacking, program

pytestmark = pytest.mark.image
PROJECT = Path(__file__).parents[2]
# The build reaches the package index as this machine does.
TRUST = "/etc/ssl/certs"


def run(*arguments):
    process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout.strip()


def buildah_in(folder):
    """Returns the command, with its storage in this folder. If overlays cannot be mounted, layers are copied."""
    overlay, copying = (
        [
            program("buildah"),
            f"--root={folder}/{driver}",
            f"--runroot={folder}/{driver}-run",
            f"--storage-driver={driver}",
        ]
        for driver in ("overlay", "vfs")
    )
    return copying if subprocess.run([*overlay, "containers"], capture_output=True).returncode else overlay


def make_base(buildah):
    container = run(*buildah, "from", "scratch")
    root = Path(run(*buildah, "mount", container))
    run(program("debootstrap"), "--variant=minbase", "--include=ca-certificates", "bookworm", root)
    shutil.rmtree(root / "usr" / "local")
    shutil.copytree(sys.base_prefix, root / "usr" / "local", symlinks=True)
    # Its first line must name Python's new place.
    (root / "usr/local/bin/pip").unlink(missing_ok=True)
    (root / "usr/local/bin/pip").write_text('#!/bin/sh\nexec python3 -m pip "$@"\n')
    (root / "usr/local/bin/pip").chmod(0o755)
    run(
        *buildah,
        "config",
        "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin",
        f"--env=PIP_CERT={TRUST}/ca-certificates.crt",
        container,
    )
    return run(*buildah, "commit", "--quiet", "--rm", container)


@pytest.fixture(scope="module")
def in_container(tmp_path_factory):
    """Gives a function that runs a command in a container of the image, which has no network but loopback."""
    if os.geteuid() or sys.base_prefix == "/usr":
        lacking("root, and a Python that is not the system's")
    folder = tmp_path_factory.mktemp("buildah")
    buildah = buildah_in(folder)
    try:
        options = ["--isolation=chroot", "--pull-never", f"--from={make_base(buildah)}", f"--volume={TRUST}:{TRUST}:ro"]
        run(*buildah, "build", *options, "--tag=scenesweep", f"--file={PROJECT}/docker/Dockerfile", PROJECT)
        container = run(*buildah, "from", "--pull-never", "scenesweep")
        offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

        def run_inside(*arguments, volumes):
            mounts = [f"--volume={source}:{place}:ro" for place, source in volumes.items()]
            return run(*offline, *buildah, "run", "--isolation=chroot", *mounts, container, "--", *arguments)

        yield run_inside
    finally:
        run(*buildah, "rm", "--all")
        subprocess.run(["umount", "--lazy", folder / "overlay" / "overlay"], capture_output=True)
        shutil.rmtree(folder)


def test_a_study_runs_in_the_image_as_its_unprivileged_user(in_container, tiny, corpus, tmp_path):
    shutil.copytree(corpus, tmp_path / "corpus")
    shutil.copy(tiny, tmp_path)
    run("chmod", "-R", "a+rX", tmp_path)
    data = {"/data": tmp_path}
    printed = in_container("scenesweep", "run", "/data/tiny.yaml", "--data=/data/corpus", volumes=data)
    assert "MVN-CADA" in printed
    assert in_container("stat", "--format=%u", "runs/tiny/report.html", "runs/mlflow.db", volumes={}) == "1000\n1000"
    status = json.loads(in_container("scenesweep", "status", "--json", volumes={}))
    assert status["studies"]["tiny"]["adapt"] == {"done": 4, "running": 0, "waiting": 0, "failed": 0}


def test_the_image_finds_a_driver_where_gke_mounts_it(in_container, tmp_path):
    (tmp_path / "driver.cpp").write_text('extern "C" int cuInit() { return 42; }')
    run(program("g++"), "-shared", tmp_path / "driver.cpp", "-o", tmp_path / "libcuda.so.1")
    run("chmod", "-R", "a+rX", tmp_path)
    code = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit())"
    assert in_container("python3", "-c", code, volumes={"/usr/local/nvidia/lib64": tmp_path}) == "42"


def test_the_image_has_what_the_other_roles_start(in_container):
    assert "--cluster-name" in in_container("ray", "kuberay-autoscaler", "--help", volumes={})
    roles = "import psycopg, mlflow.server, ray.dashboard.modules.job.job_head, ray.autoscaler.v2.monitor"
    assert "GNU Wget" in in_container(
        "sh", "-c", f"python3 -c '{roles}' && g++ --version && wget --version", volumes={}
    )
