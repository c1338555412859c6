"""The Compose stack, with its very commands and health checks, as plain processes on the test hosts."""

import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import yaml

from support.processes import program, wait_for
from sweeps.environment import mlflow_server_environment

DOCKER = Path(__file__).parents[2] / "docker"
NULL_GPU = Path(__file__).parents[1] / "gpu" / "null_gpu"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


class Stack:
    def __init__(self, hosts):
        self.hosts, self.password = hosts, secrets.token_hex(16)
        self.database, self.unshared = hosts.folder / "postgres", hosts.folder / "unshared"
        self.unshared.mkdir()
        hosts.start("head", SERVICES["head"]["command"])
        workers = [self.start_worker(name) for name in ("worker1", "worker2")]
        self._start_postgres()
        self.start_mlflow()
        self.await_health("head", "head", RAY_AUTH_MODE="token")
        wait_for(lambda: all("Ray runtime started" in worker.log.read_text() for worker in workers))

    def start_worker(self, host, null_gpu=False, **variables):
        """Each has one core, and a disk of its own at `unshared`."""
        private_disk = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.unshared]
        node = [*SERVICES["cpu-worker"]["command"], "--num-cpus=1"]
        node = [sys.executable, NULL_GPU, *node] if null_gpu else [*node, "--num-gpus=0"]
        return self.hosts.start(host, [*private_disk, *node], **variables)

    def start_mlflow(self):
        # As in the image: no `docker` on the PATH, and no telemetry.
        offline = [
            f"{name}={value}"
            for name, value in mlflow_server_environment().items()
            if name.startswith(("MLFLOW", "PATH"))
        ]
        executable, *arguments = SERVICES["mlflow"]["command"]
        executable = shutil.which(executable, path=self.hosts.environment["PATH"])
        self.hosts.start("mlflow", ["env", *offline, executable, *arguments], PGPASSWORD=self.password)
        self.await_health("mlflow", "mlflow")

    def await_health(self, host, service, **variables):
        wait_for(lambda: self.hosts.succeeds(host, SERVICES[service]["healthcheck"]["test"][1:], **variables), pause=1)

    def connect(self):
        return psycopg.connect(host=str(self.database), user="mlflow", dbname="mlflow")

    def _start_postgres(self):
        initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or Path(program("initdb"))
        self.database.mkdir()
        shutil.chown(self.database, "nobody")
        (self.database / "password").write_text(self.password)
        as_nobody, data = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"], self.database / "data"
        options = [
            "--username=mlflow",
            f"--pwfile={self.database}/password",
            "--auth-host=scram-sha-256",
            "--auth-local=trust",
            "--no-sync",
        ]
        subprocess.run([*as_nobody, initdb, data, *options], check=True, cwd=self.database, capture_output=True)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        self.hosts.start(
            "postgres", [*as_nobody, initdb.with_name("postgres"), "-D", data, "-h", "*", "-k", self.database]
        )
        self.await_health("postgres", "postgres")
        with psycopg.connect(host=str(self.database), user="mlflow", dbname="postgres", autocommit=True) as connection:
            connection.execute("CREATE DATABASE mlflow")
