"""Test hosts: network namespaces on one bridge, with no route out."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from support.processes import lacking

NAMES = ("head", "worker1", "worker2", "mlflow", "postgres")
ENTER = 'hostname "$1" && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"'


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@contextmanager
def open_hosts(logs, as_on_debian=False):
    if os.geteuid():
        lacking("root, for network namespaces")
    # This lies outside pytest's own folder, which PostgreSQL's user cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with closing(Hosts(Path(folder), logs, as_on_debian)) as hosts:
            yield hosts


class Hosts:
    def __init__(self, folder, logs, as_on_debian):
        """On Debian, each host finds its own name at 127.0.1.1."""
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
            cable = ["type", "veth", "peer", "eth0", "netns", space]
            ip("-n", switch, "link", "add", name, "up", "master", "bridge", *cable)
            ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
            ip("-n", space, "link", "set", "eth0", "up")
            known = {"localhost": "127.0.0.1"} | addresses | ({name: "127.0.1.1"} if as_on_debian else {})
            (folder / f"{name}.hosts").write_text("".join(f"{number} {host}\n" for host, number in known.items()))

    def prefix_for(self, host):
        names = ["unshare", "--uts", "sh", "-c", ENTER, "sh", host, str(self.folder / f"{host}.hosts")]
        return ["ip", "netns", "exec", f"{self.prefix}-{host}", *names]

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

    def command_lines(self, host):
        lines = {}
        for pid in self.pids(host):
            with suppress(psutil.Error):
                lines[pid] = " ".join(psutil.Process(pid).cmdline())
        return lines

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
