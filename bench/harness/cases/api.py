"""The load on a cloud's API, and how `instance list` scales."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

from .. import cloud_apis
from ..agents import Agent, agent_group
from ..cloud_apis import API_PORT, CloudApi, is_login
from ..contenders import Contender
from ..context import SAMPLES, BenchError, Context, wait_until, write_files
from ..guests import CLOUDSTACK_MAC, NovaGuest, cloudstack_root, on_cloudstack, on_openstack
from ..measure import median_seconds, run
from ..network import METADATA_ADDRESS, OPENSTACK_MAC, ROUTER_ADDRESS, guest_network
from ..report import Row, duration
from ..server import Server

REFRESHES = 5


def _requests_a_refresh(context: Context, root: Path, api: CloudApi, zone: str) -> list[int]:
    """What each refresh asks, logins aside. Refreshes are a second apart, so each is seen alone."""
    write_files(root, api.files)
    with Server(api.handler, API_PORT, address="127.0.0.1").start() as server, agent_group() as agents:
        agents.append(agent := Agent(context, root, ["--refresh=1s"], metrics_port=9100))
        wait_until(lambda: agent.refreshes() > 0, "the first discovery", limit=90, every=0.01)
        marks = {agent.refreshes(): len(server.requests)}

        def watched_enough() -> bool:
            marks.setdefault(agent.refreshes(), len(server.requests))
            return len(marks) > REFRESHES

        wait_until(watched_enough, f"{REFRESHES} refreshes", limit=90, every=0.01)
    identity = json.loads((root / "run/nodemeta/identity.json").read_text())
    if identity.get("zone") != zone:
        raise BenchError(f"expected the zone {zone} in {identity}")
    ends = list(marks.values())
    return [sum(not is_login(request) for request in server.requests[a:b]) for a, b in pairwise(ends)]


def _with_metadata_service(context: Context) -> dict[str, list[int]]:
    with on_openstack():
        root = NovaGuest().root(context.scratch / "openstack-served")
        openstack = _requests_a_refresh(context, root, cloud_apis.openstack(), "zone-a")
    with on_cloudstack():
        root = cloudstack_root(context.scratch / "cloudstack-served")
        cloudstack = _requests_a_refresh(context, root, cloud_apis.cloudstack(), "Zone A")
    return {"OpenStack": openstack, "CloudStack": cloudstack}


def _without_metadata_service(context: Context) -> dict[str, list[int]]:
    ovirt_root = shutil.copytree(SAMPLES / "ovirt/roots/ovirt-4.5", context.scratch / "ovirt")
    clouds = [
        ("OpenStack", OPENSTACK_MAC, NovaGuest().root(context.scratch / "openstack"), cloud_apis.openstack(), "zone-a"),
        (
            "CloudStack",
            CLOUDSTACK_MAC,
            cloudstack_root(context.scratch / "cloudstack"),
            cloud_apis.cloudstack(),
            "Zone A",
        ),
        ("QingCloud", "52:54:00:00:00:01", context.scratch / "qingcloud", cloud_apis.qingcloud(), "pek3b"),
        ("oVirt", "56:6f:00:00:00:01", ovirt_root, cloud_apis.ovirt(), "Production"),
        ("Proxmox", "bc:24:11:00:00:01", context.scratch / "proxmox", cloud_apis.proxmox(vms=50), "pve1"),
    ]
    counts = {}
    for name, mac, root, api, zone in clouds:
        with guest_network(mac) as cloud:
            cloud.add_address(METADATA_ADDRESS)
            cloud.add_address(ROUTER_ADDRESS)
            counts[name] = _requests_a_refresh(context, root, api, zone)
    return counts


def _most(counts: list[int]) -> str:
    first, later = counts[0], max(counts[1:])
    return f"{first} in the first refresh and then {later}" if first > later else str(later)


def _row(when: str, counts: dict[str, list[int]], limits: dict[str, int]) -> Row:
    return Row(
        f"Cloud API requests per node and refresh, {when}",
        "read in the controllers' source, not run: OpenStack 3, CloudStack 8",
        ", ".join(f"{name} {_most(each)}" for name, each in counts.items()),
        ", ".join([*(f"{name} {limit}" for name, limit in limits.items()), "logins aside"]),
        all(max(each) <= limits[name] for name, each in counts.items()),
    )


def requests(context: Context) -> list[Row]:
    served, unserved = _with_metadata_service(context), _without_metadata_service(context)
    return [
        # CloudStack's router misses a live resize.
        _row("when a metadata service answers", served, {"OpenStack": 0, "CloudStack": 1}),
        _row("when none does", unserved, dict.fromkeys(unserved, 1) | {"Proxmox": 2}),
    ]


def _seconds_to_list(context: Context, count: int) -> float:
    api = cloud_apis.openstack(listed_servers=count)
    root = write_files(context.scratch / "root", api.files)
    listing = Contender("nodemeta", [str(context.nodemeta), "instance", "list", "-o", "json", f"--root={root}"], [])
    with guest_network(), Server(api.handler, API_PORT, address="127.0.0.1").start():
        names = {instance["name"] for instance in json.loads(run(listing).output)}
        if names != {f"worker-{n}" for n in range(count)}:
            raise BenchError(f"`instance list` gave {len(names)} of {count} servers")
        return median_seconds([listing], context.scaled(9))[0]


def instance_list(context: Context) -> list[Row]:
    few, many = _seconds_to_list(context, 1000), _seconds_to_list(context, 10_000)
    return [
        Row(
            "`instance list` of 10,000 servers",
            f"1,000 servers: {duration(few)}",
            f"{duration(many)} ({many / few:.1f}×)",
            "about 10×: at most 12×",
            many <= 12 * few,
        )
    ]
