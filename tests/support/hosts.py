"""Test hosts: network namespaces on one bridge, with no route out."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

NAMES = ("head", "worker1", "worker2", "mlflow", "postgres")
ENTER = 'hostname "$1" && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"'


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Hosts:
    def __init__(self, folder, logs):
        self.logs = logs
        self.folder, self.prefix, self.processes = folder, f"ss{secrets.token_hex(3)}", []
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "TMPDIR": str(folder),
        }
        switch = self._add("switch")
        ip("-n", switch, "link", "add", "bridge", "up", "type", "bridge")
        addresses = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, 2)}
        for name, address in addresses.items():
            space = self._add(name)
            ip(
                "-n",
                switch,
                "link",
                "add",
                name,
                "up",
                "master",
                "bridge",
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                space,
            )
            ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
            ip("-n", space, "link", "set", "eth0", "up")
        (folder / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in addresses.items())
        )

    def prefix_for(self, host):
        return [
            "ip",
            "netns",
            "exec",
            f"{self.prefix}-{host}",
            "unshare",
            "--uts",
            "sh",
            "-c",
            ENTER,
            "sh",
            host,
            str(self.folder / "hosts"),
        ]

    def start(self, host, arguments, **variables):
        """Its output goes to the file `log`."""
        log = self.logs / f"{len(self.processes)}-{host}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.prefix_for(host), *map(str, arguments)],
                env=self.environment | variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.processes.append(process)
        return process

    def succeeds(self, host, arguments, **variables):
        return self.start(host, arguments, **variables).wait(120) == 0

    def pids(self, host):
        """Everything in the host's namespace, all of which these tests started."""
        return [int(pid) for pid in ip("netns", "pids", f"{self.prefix}-{host}").split()]

    def power_off(self, host):
        while pids := self.pids(host):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def close(self):
        for name in (*NAMES, "switch"):
            self.power_off(name)
            ip("netns", "delete", f"{self.prefix}-{name}")
        for process in self.processes:
            process.wait()

    def _add(self, name):
        ip("netns", "add", f"{self.prefix}-{name}")
        ip("-n", f"{self.prefix}-{name}", "link", "set", "lo", "up")
        return f"{self.prefix}-{name}"
