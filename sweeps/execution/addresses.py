"""Where a cluster's head is, and by which address the other nodes can reach this one."""

import socket
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from asc.errors import InputError

JOIN_SECONDS = 60
ROUTES = Path("/proc/net/route")
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdigit() or int(port) > 65_535:
        raise InputError(f"{address} is not a Ray head's address. Write it as HOST:PORT.")
    return host.strip("[]"), int(port)


def await_head(address: str) -> str:
    """Returns the address of this machine from which the head was reached.

    Ray itself would retry an address that nothing listens on for many minutes.
    """
    head = host_and_port(address)
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        try:
            with socket.create_connection(head, timeout=5) as connection:
                return str(connection.getsockname()[0])
        except OSError as error:
            if time.monotonic() > deadline:
                raise InputError(f"No Ray head answers at {address} after {JOIN_SECONDS} s: {error}") from None
            time.sleep(0.5)


def worker_address(head: str) -> str:
    """Returns the address by which this machine reaches the head."""
    own = await_head(head)
    # On the head's own machine, the head's name may stand for a loopback address that other nodes cannot use.
    by_name = host_and_port(head)[0] not in LOOPBACK_HOSTS
    return outward_address() if by_name and ip_address(own).is_loopback else own


def outward_address() -> str:
    """Returns the address of this machine's name. If that is a loopback one, as on Debian, the interfaces decide."""
    import psutil

    with suppress(socket.gaierror):
        if not ip_address(named := socket.gethostbyname(socket.gethostname())).is_loopback:
            return named
    running = {name for name, state in psutil.net_if_stats().items() if state.isup}
    addresses = {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in reversed(entries)
        if name in running and entry.family == socket.AF_INET and not ip_address(entry.address).is_loopback
    }
    if len(addresses) == 1:
        return next(iter(addresses.values()))
    for name, destination, *_ in map(str.split, ROUTES.read_text().splitlines()):
        if destination == "00000000" and name in addresses:
            return addresses[name]
    found = f"{', '.join(addresses.values())} and no default route" if addresses else "only loopback"
    raise InputError(
        f"The name {socket.gethostname()} gives no address that other nodes can reach, and this machine has {found}. "
        "Put its address in /etc/hosts, or give --node-ip-address."
    )
