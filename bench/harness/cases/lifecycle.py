"""How soon the controller lifts taints and deletes Nodes, and how it treats a host that is down."""

import statistics
import time

from .. import many_nodes
from ..cloud_apis import API_PORT
from ..cluster import Cluster, running_cluster
from ..context import BenchError, Context, sleep_until
from ..many_vms import OpenStack, Proxmox
from ..network import guest_network
from ..report import Row, duration

EVICTED, ROUNDS, NOISE = 1000, 3, 0.1
DELETED, CONFIRM_FOR, AFTER_CONFIRMING = 100, 4, 120
ON_PROXMOX = 500
SHUTDOWN, OUT_OF_SERVICE = "node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"
TAINTS = [
    {"key": SHUTDOWN, "effect": "NoSchedule"},
    {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"},
]
# The Nodes have no labels or addresses, and an Event about each would be most of the work.
IDS_ONLY = "--publish=provider-id"


def _lift(context: Context, cluster: Cluster, cloud: OpenStack) -> float:
    evict = {
        "metadata": {"annotations": {"nodemeta/taints": f"{SHUTDOWN},{OUT_OF_SERVICE}"}},
        "spec": {"taints": TAINTS},
    }
    names = [many_nodes.node_name(cloud, number) for number in cloud.numbers.values()]
    cluster.send_all(("PATCH", f"{many_nodes.NODES}/{name}", evict) for name in names)

    def is_lifted(change: bytes) -> bool:
        return SHUTDOWN.encode() not in change and OUT_OF_SERVICE.encode() not in change

    with (
        many_nodes.stopwatch(cluster, len(names), is_lifted) as wait,
        many_nodes.controller(context, cluster, cloud, "--lifecycle=evict", IDS_ONLY),
    ):
        return wait()


def lifting(context: Context) -> list[Row]:
    cloud = OpenStack(context.scaled(EVICTED))
    times: dict[bool, list[float]] = {False: [], True: []}
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, cloud.serving():
        many_nodes.create(cluster, (many_nodes.node(cloud, number) for number in cloud.numbers.values()))
        for is_down in [False, True] * (1 if context.quick else ROUNDS):
            cloud.is_down = is_down
            times[is_down].append(_lift(context, cluster, cloud))
    up, down = statistics.median(times[False]), statistics.median(times[True])
    return [
        Row(
            f"Lifting {len(cloud.numbers):,} Ready Nodes' taints while the cloud is down",
            f"with the cloud up: {duration(up)}",
            f"{duration(down)} ({down / up:.2f}×)",
            f"no slower, but for {NOISE:.0%} of noise",
            down <= up * (1 + NOISE),
        )
    ]


def _deletion_row(context: Context, cluster: Cluster) -> Row:
    count = context.scaled(DELETED)
    cloud = OpenStack(count)
    many_nodes.create(cluster, (many_nodes.node(cloud, number, cloud="openstack") for number in range(count)))
    flags = ["--node-selector=cloud=openstack", "--lifecycle=delete", "--min-node-age=0s", IDS_ONLY]
    with cloud.serving(), many_nodes.controller(context, cluster, cloud, *flags, f"--confirm-for={CONFIRM_FOR}s") as it:
        many_nodes.wait_for_running(it, count)
        with many_nodes.stopwatch(cluster, count, lambda change: change.startswith(b'{"type":"DELETED"')) as wait:
            cloud.deleted.update(range(count))
            many_nodes.silence(cluster, cloud, range(count))
            seconds = wait()
    return Row(
        f"{count} servers that are proven deleted lose their Nodes",
        f"`confirm-for` is shortened to {CONFIRM_FOR} s",
        f"`confirm-for` and {duration(seconds - CONFIRM_FOR)}",
        "`confirm-for` and 2 minutes",
        seconds <= CONFIRM_FOR + AFTER_CONFIRMING,
    )


def losses(context: Context) -> list[Row]:
    """Both mostly wait, so the host is down while the Nodes are deleted."""
    size, window = context.scaled(ON_PROXMOX), 15 if context.quick else 60
    cloud = Proxmox(size, API_PORT + 1)
    lost = [number for number in range(size) if cloud.host(number) == "pve2"]
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, cloud.serving():
        many_nodes.create(cluster, (many_nodes.node(cloud, number, cloud="proxmox") for number in range(size)))
        flags = ["--node-selector=cloud=proxmox", "--lifecycle=delete", IDS_ONLY]
        with many_nodes.controller(context, cluster, cloud, *flags) as controller:
            many_nodes.wait_for_running(controller, size)
            cloud.dead_host, died = "pve2", time.monotonic()
            many_nodes.silence(cluster, cloud, lost)
            deletions = _deletion_row(context, cluster)
            sleep_until(died + window)
            controller.check_alive()
    asked = sum("/nodes/pve2/" in it.path and died <= it.arrived < died + window for it, _ in cloud.served)
    if not asked:
        raise BenchError("the controller never asked about the silent Nodes' VMs")
    case = f"Proxmox VE: requests to a host that is down, in its first {window} s"
    return [Row(case, f"{len(lost)} of {size} Nodes are on it", str(asked), "at most 30", asked <= 30), deletions]
