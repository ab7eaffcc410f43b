"""What it takes to initialise Nodes that wait when the controller starts."""

import statistics
import time
from dataclasses import dataclass, replace

from .. import many_nodes
from ..cloud_apis import is_login
from ..cluster import Cluster, running_cluster
from ..context import BenchError, Context, wait_until
from ..many_vms import Cloud, OpenStack, Ovirt
from ..network import guest_network
from ..report import Row, duration
from .controller import UNINITIALIZED

NODES, ROUNDS = 500, 3
WAITING, LOGIN_SECONDS, WATCH_LOGINS_FOR = 12, 0.3, 4


@dataclass(frozen=True)
class Cost:
    seconds: float
    writes: float
    events: float


def _register(cluster: Cluster, cloud: Cloud) -> None:
    """As a kubelet with `--cloud-provider=external` does."""
    cluster.request("DELETE", many_nodes.NODES)
    spec = {"taints": [{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}]}
    nodes = (
        many_nodes.node(cloud, number) | {"spec": spec, "status": {"nodeInfo": {"systemUUID": vm_id}}}
        for vm_id, number in cloud.numbers.items()
    )
    many_nodes.create(cluster, nodes)


def _is_initialized(change: bytes) -> bool:
    return UNINITIALIZED.encode() not in change and b'"providerID"' in change and b'"InternalIP"' in change


def _initialize(context: Context, cluster: Cluster, cloud: Cloud) -> Cost:
    _register(cluster, cloud)
    size, mark = len(cloud.numbers), cluster.mark()

    def is_quiet() -> bool:
        before = cluster.mark()
        time.sleep(0.5)
        return cluster.mark() == before

    with (
        many_nodes.stopwatch(cluster, size, _is_initialized) as wait,
        many_nodes.controller(context, cluster, cloud, "--initialize-node"),
    ):
        seconds = wait()
        wait_until(is_quiet, "the last Event", limit=120, every=0)
    written = [call.resource for call in cluster.calls_since(mark) if call.writes]
    return Cost(seconds, written.count("nodes") / size, written.count("events") / size)


def _rows(size: int, ours: list[Cost], earlier: list[Cost]) -> list[Row]:
    def most(costs: list[Cost]) -> tuple[float, float]:
        return max(cost.writes for cost in costs), max(cost.events for cost in costs)

    (writes, events), seconds = most(ours), statistics.median(cost.seconds for cost in ours)
    cost_row = Row(
        "Writes and Events for a joining Node",
        "",
        f"{writes:.1f} and {events:.1f}",
        "at most 2 and 1",
        writes <= 2 and events <= 1,
    )
    time_row = Row(
        f"Time to initialise {size} Nodes",
        "not compared: `--earlier` names no binary",
        duration(seconds),
        "at most half of the earlier release's",
    )
    if not earlier:
        return [cost_row, time_row]
    theirs = statistics.median(cost.seconds for cost in earlier)
    figure = f"{duration(seconds)} ({seconds / theirs:.2f}×)"
    return [
        replace(cost_row, beside="the earlier release: {:.1f} and {:.1f}".format(*most(earlier))),
        replace(
            time_row, beside=f"the earlier release: {duration(theirs)}", nodemeta=figure, met=seconds <= theirs / 2
        ),
    ]


def _logins(context: Context, cluster: Cluster, cloud: Cloud, is_refused: bool) -> int:
    _register(cluster, cloud)
    cloud.refuses_logins = is_refused
    with (
        cloud.serving(lambda request: request.arrived + LOGIN_SECONDS * is_login(request)),
        many_nodes.stopwatch(cluster, WAITING, _is_initialized) as wait,
        many_nodes.controller(context, cluster, cloud, "--initialize-node") as controller,
    ):
        if is_refused:
            wait_until(lambda: bool(cloud.served), "a login", limit=60)
            time.sleep(WATCH_LOGINS_FOR)
        else:
            wait()
        controller.check_alive()
    if not (logins := sum(is_login(request) for request, _ in cloud.served)):
        raise BenchError(f"{cloud.name} saw no login")
    return logins


def _login_row(context: Context, cluster: Cluster, kind: type[Cloud]) -> Row:
    right, wrong = (_logins(context, cluster, kind(WAITING), is_refused) for is_refused in (False, True))
    return Row(
        f"{kind.name}: logins at the start, while {WAITING} Nodes wait",
        f"a login takes {duration(LOGIN_SECONDS)}",
        f"{right} with the right password; {wrong} in {WATCH_LOGINS_FOR} s with a wrong one",
        "1",
        right == wrong == 1,
    )


def at_start(context: Context) -> list[Row]:
    cloud = OpenStack(context.scaled(NODES))
    ours: list[Cost] = []
    earlier: list[Cost] = []
    with guest_network(), running_cluster(context.scratch / "lab") as cluster:
        with cloud.serving():
            for _ in range(1 if context.quick else ROUNDS):
                ours.append(_initialize(context, cluster, cloud))
                if context.earlier:
                    earlier.append(_initialize(replace(context, nodemeta=context.earlier), cluster, cloud))
        logins = [_login_row(context, cluster, kind) for kind in (OpenStack, Ovirt)]
    return [*_rows(len(cloud.numbers), ours, earlier), *logins]
