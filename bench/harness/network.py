"""Network namespaces without an uplink. The peers dial fixed metadata addresses."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

from .context import BenchError

GUEST_ADDRESS = "192.0.2.10"
GATEWAY_ADDRESS = "192.0.2.1"
ROUTER_ADDRESS = "192.0.2.5"
METADATA_ADDRESS = "169.254.169.254"
OPENSTACK_MAC = "fa:16:3e:00:01:01"

# The kernel puts these, down, into every new namespace once their module is loaded.
_PLACEHOLDER_LINKS = {"sit0", "tunl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def reexecute_sealed(arguments: list[str]) -> NoReturn:
    """Starts over as process 1 of new namespaces, so that all we start ends with us."""
    unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp("unshare", [*unshare, sys.executable, "-B", "-m", "harness", *arguments])


def confirm_sealed() -> Path:
    """Refuses to go on beside any link but loopback. Returns an empty folder in memory."""
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    names = {link["ifname"] for link in links if "UP" in link["flags"] or link["ifname"] not in _PLACEHOLDER_LINKS}
    if uplinks := sorted(names - {"lo"}):
        raise BenchError(f"refusing to run beside {', '.join(uplinks)}; start with bench/run, without --sealed")
    if os.getpid() != 1:
        raise BenchError("refusing to run outside namespaces of our own; start with bench/run, without --sealed")
    # Hides the host's resolver and D-Bus sockets, which a network namespace does not.
    subprocess.run(["mount", "-t", "tmpfs", "bench", "/run"], check=True)
    return Path("/run")


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _current_namespace() -> Iterator[int]:
    descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _returning() -> Iterator[None]:
    with _current_namespace() as previous:
        try:
            yield
        finally:
            _check(_libc.setns(previous, _CLONE_NEWNET))


def _enter_new_namespace(stack: ExitStack) -> int:
    _check(_libc.unshare(_CLONE_NEWNET))
    # Without forwarding, a packet for an address that nobody holds is dropped in silence.
    Path("/proc/sys/net/ipv4/ip_forward").write_text("0")
    duplicate_address_detection = Path("/proc/sys/net/ipv6/conf/default/accept_dad")
    if duplicate_address_detection.exists():
        duplicate_address_detection.write_text("0")
    return stack.enter_context(_current_namespace())


@contextmanager
def spare_namespace() -> Iterator[str]:
    """The path of an empty namespace, to hold the far ends of links."""
    with ExitStack() as stack:
        with _returning():
            descriptor = _enter_new_namespace(stack)
        yield f"/proc/{os.getpid()}/fd/{descriptor}"


class Cloud:
    """The far end of the guest's link, where the mocks listen."""

    def __init__(self, namespace: int) -> None:
        self._namespace = namespace

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _returning():
            _check(_libc.setns(self._namespace, _CLONE_NEWNET))
            yield

    def add_address(self, address: str) -> None:
        with self.entered():
            ip(f"address add {address}/32 dev tap0")


@contextmanager
def guest_network(mac: str = OPENSTACK_MAC) -> Iterator[Cloud]:
    """Moves this thread, and all that it starts, into a guest whose one link leads to the cloud."""
    with _returning(), ExitStack() as stack:
        far_end = _enter_new_namespace(stack)
        _enter_new_namespace(stack)
        cloud = Cloud(far_end)
        ip(
            f"link add name eth0 index 2 address {mac} type veth peer name tap0 netns /proc/{os.getpid()}/fd/{far_end}",
            f"address add {GUEST_ADDRESS}/24 dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {GATEWAY_ADDRESS}",
        )
        with cloud.entered():
            ip(f"address add {GATEWAY_ADDRESS}/24 dev tap0", "link set lo up", "link set tap0 up")
        yield cloud
