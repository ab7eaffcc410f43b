"""A node with thousands of interfaces or routes, and a project with 50,000 servers."""

import ipaddress
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import cloud_apis
from ..agents import Agent, agent_group
from ..contenders import Contender
from ..context import BenchError, Context, sleep_until, wait_until, write_files
from ..guests import NovaGuest, on_openstack
from ..measure import median_cpu_seconds, peak_mib, run_with_peak_mib
from ..network import GUEST_ADDRESS, guest_network, ip, spare_namespace
from ..report import Row, duration
from ..server import Server

GUEST_IPV6 = "2001:db8:1::10"
POD_NETWORK = ipaddress.ip_address("10.128.0.0")


def _add_interfaces(count: int) -> None:
    """Pairs of veths, each end up and with an address. IPv6 is off, so that they add no IPv6 routes."""
    no_ipv6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
    no_ipv6.write_text("1")
    ip(*(f"link add veth{n} type veth peer name veth{n + 1}" for n in range(0, count, 2)))
    no_ipv6.write_text("0")
    ip(*(f"link set veth{n} up\naddress add {POD_NETWORK + n}/32 dev veth{n}" for n in range(count)))


def _add_routes(count: int) -> None:
    ip(*(f"route add fd00:0:{n >> 16:x}:{n & 0xFFFF:x}::/64 dev eth0" for n in range(count)))


def _cpu_and_memory(context: Context, add: Callable[[int], None], count: int) -> tuple[float, float]:
    root = NovaGuest().root(context.scratch / "root")
    command = [str(context.nodemeta), "get", "node-ip", "--ip-family=ipv4,ipv6", f"--root={root}"]
    contender = Contender("nodemeta", command, [f"{GUEST_ADDRESS},{GUEST_IPV6}\n"])
    with on_openstack():
        ip(f"address add {GUEST_IPV6}/64 dev eth0", "route add default via 2001:db8:1::1")
        add(count)
        return median_cpu_seconds(contender, context.scaled(9)), peak_mib(contender, 1)


def _tenfold(context: Context, what: str, add: Callable[[int], None], in_full: int) -> list[Row]:
    count = context.scaled(in_full)
    few, few_mib = _cpu_and_memory(context, add, count // 10)
    many, many_mib = _cpu_and_memory(context, add, count)
    return [
        Row(
            f"{count:,} {what}: CPU and memory of one run",
            f"{count // 10:,}: {duration(few)}, {few_mib:.1f} MiB",
            f"{duration(many)} ({many / few:.1f}×), {many_mib:.1f} MiB",
            "at most 12×, under 32 MiB",
            many <= 12 * few and many_mib < 32,
        )
    ]


def interfaces(context: Context) -> list[Row]:
    return _tenfold(context, "interfaces", _add_interfaces, 20_000)


def routes(context: Context) -> list[Row]:
    return _tenfold(context, "IPv6 routes", _add_routes, 100_000)


def _replace_pods(namespace: str, seconds: int) -> Iterator[float]:
    """Adds a Pod's interface and removes the one before, each second. Yields the end of that second."""

    def add(n: int) -> str:
        return f"link add pod{n} up type veth peer name pod{n} netns {namespace}\n"

    ip(add(0))
    for n in range(seconds):
        end = time.monotonic() + 1
        ip(add(n + 1) + f"address add {POD_NETWORK - 1 - n}/32 dev pod{n + 1}\nlink delete pod{n}")
        yield end
    ip(f"link delete pod{seconds}")


def churn(context: Context) -> list[Row]:
    count, root = context.scaled(2000), NovaGuest().root(context.scratch / "root")
    with on_openstack(), spare_namespace() as pods, agent_group() as agents:
        _add_interfaces(count)
        agents.append(agent := Agent(context, root, [], metrics_port=9100))
        wait_until(lambda: agent.refreshes() > 0, "the first discovery", limit=90)

        started, cpu_before = time.monotonic(), agent.cpu_seconds()
        for end in _replace_pods(pods, context.scaled(30)):
            sleep_until(end)
        share = (agent.cpu_seconds() - cpu_before) / (time.monotonic() - started)

        # Afterwards, since answering takes CPU too.
        slowest = 0.0
        for end in _replace_pods(pods, context.scaled(10)):
            while time.monotonic() < end:
                slowest = max(slowest, agent.seconds_to_answer("/healthz"))
                time.sleep(0.01)
    if f"--node-ip={GUEST_ADDRESS}" not in (root / "run/nodemeta/kubelet.env").read_text():
        raise BenchError("the agent lost its node IP")
    case = f"Agent at {count:,} interfaces, one added and one removed each second"
    return [
        Row(f"{case}: CPU", "", f"{share:.2%} of a core", "under 0.2%", share < 0.002),
        Row(f"{case}: slowest `/healthz`", "", duration(slowest), "within 100 ms", slowest <= 0.1),
    ]


def large_list(context: Context) -> list[Row]:
    count = context.scaled(50_000)
    api = cloud_apis.openstack(listed_servers=count)
    root = write_files(context.scratch / "root", api.files)
    rows = []
    with guest_network(), Server(api.handler, cloud_apis.API_PORT, address="127.0.0.1").start():
        for form, once_a_server in [
            ("table", " running "),
            ("json", '"state": "running"'),
            ("yaml", 'state: "running"'),
        ]:
            command = [str(context.nodemeta), "instance", "list", "-o", form, f"--root={root}"]
            done, mib = run_with_peak_mib(Contender("nodemeta", command, [f"worker-{count - 1}"]))
            if (listed := done.output.count(once_a_server)) != count:
                raise BenchError(f"`instance list -o {form}` gave {listed} of {count} servers")
            figures = f"{mib:.0f} MiB, {duration(done.seconds)}"
            rows.append(Row(f"`instance list -o {form}` of {count:,} servers", "", figures, "under 150 MiB", mib < 150))
    return rows
