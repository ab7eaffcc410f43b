"""What a controller asks of a vCenter, and what that costs it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from uuid import UUID

from .. import vcenter
from ..agents import Agent, agent_group
from ..cloud_apis import API_PORT
from ..cluster import Cluster, running_cluster
from ..context import BenchError, Context, wait_until, write_files
from ..network import guest_network
from ..report import Row, duration
from ..server import Request, Server
from .controller import UNINITIALIZED

SMALL, LARGE = 500, 5000
PERIOD, PASSES = 10, 3
RUNNING = 'nodemeta_controller_nodes{state="running"}'


@dataclass(frozen=True)
class Figures:
    """Of the costliest steady pass, but for the last two."""

    pages: int
    others: int
    logins: int
    cpu_seconds: float
    joining: int
    memory_mib: float


def _node(number: int, spec: object, system_uuid: str) -> object:
    return {
        "metadata": {"name": f"worker-{number}"},
        "spec": spec,
        "status": {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"systemUUID": system_uuid}},
    }


def _register(cluster: Cluster, numbers: range) -> None:
    def register(number: int) -> None:
        uuid = vcenter.vm_uuid(number)
        cluster.request("POST", "/api/v1/nodes", _node(number, {"providerID": f"vsphere://{uuid}"}, uuid))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(register, numbers))


def _join(cluster: Cluster, number: int) -> None:
    """With its UUID in the other byte order, which costs one search more."""
    swapped = str(UUID(bytes=UUID(vcenter.vm_uuid(number)).bytes_le))
    path, taints = f"/api/v1/nodes/worker-{number}", [{"key": UNINITIALIZED, "effect": "NoSchedule"}]
    cluster.request("POST", "/api/v1/nodes", _node(number, {"taints": taints}, swapped))
    wait_until(lambda: UNINITIALIZED.encode() not in cluster.request("GET", path), "the taint", 90, 0.02)
    cluster.request("DELETE", path)


def _end_of_pass(controller: Agent) -> None:
    """A listing has ended, and the controller has nothing left to do."""

    def listings() -> int:
        return controller.metric('nodemeta_controller_listings_total{result="ok"}')

    def is_idle() -> bool:
        before = controller.cpu_seconds()
        time.sleep(0.3)
        return controller.cpu_seconds() - before < 0.003

    before = listings()
    wait_until(lambda: listings() > before, "a listing", limit=120, every=0.2)
    wait_until(is_idle, "the end of a pass", limit=900, every=0)


def _measure(context: Context, cluster: Cluster, vms: int) -> Figures:
    api = vcenter.vcenter(vms)
    root = write_files(context.scratch / "root", api.files)
    flags = [f"--kubeconfig={cluster.admin_kubeconfig('bench')}", "--initialize-node", "--lifecycle=delete"]
    with Server(api.handler, API_PORT, address="127.0.0.1").start() as server, agent_group() as running:
        controller = Agent(context, root, [*flags, f"--refresh={PERIOD}s", "--lease=none"], 19744, command="controller")
        running.append(controller)

        def requests_during(work: Callable[[], None]) -> list[Request]:
            first = len(server.requests)
            work()
            return server.requests[first:]

        wait_until(lambda: controller.metric(RUNNING) == vms, "the controller to see every VM", limit=900, every=0.5)
        _end_of_pass(controller)
        passes, cpu_before = [], controller.cpu_seconds()
        for _ in range(PASSES):
            passes.append(requests_during(lambda: _end_of_pass(controller)))
        cpu_seconds = (controller.cpu_seconds() - cpu_before) / PASSES
        if controller.metric(RUNNING) != vms:
            raise BenchError("the controller no longer sees every VM running")
        joining = requests_during(lambda: _join(cluster, 10**6 + vms))
        costliest = max(passes, key=len)
        pages, logins = sum(map(vcenter.is_page, costliest)), sum(map(vcenter.is_login, costliest))
        return Figures(pages, len(costliest) - pages, logins, cpu_seconds, len(joining), controller.memory_mib("VmHWM"))


def controller_costs(context: Context) -> list[Row]:
    small, large = context.scaled(SMALL), context.scaled(LARGE)
    with guest_network(), running_cluster(context.scratch / "lab") as cluster:
        _register(cluster, range(small))
        few = _measure(context, cluster, small)
        _register(cluster, range(small, large))
        many = _measure(context, cluster, large)
    few_requests, many_requests = few.pages + few.others, many.pages + many.others
    return [
        Row(
            f"vSphere: a steady pass over {small:,} VMs",
            f"the listing has {few.pages} pages",
            f"{few.others} other requests, {few.logins} logins",
            "at most 5 others, and no login",
            few.others <= 5 and few.logins == 0,
        ),
        Row("vSphere: a joining Node", "", f"{few.joining} requests", "at most 4", few.joining <= 4),
        Row(
            f"vSphere: requests of a pass over {large:,} VMs",
            f"{small:,} VMs: {few_requests}",
            f"{many_requests} ({many_requests / few_requests:.1f}×)",
            "at most 12×",
            many_requests <= 12 * few_requests,
        ),
        Row(
            f"vSphere: CPU time of a pass over {large:,} VMs",
            f"{small:,} VMs: {duration(few.cpu_seconds)}",
            f"{duration(many.cpu_seconds)} ({many.cpu_seconds / few.cpu_seconds:.1f}×)",
            "at most 12×",
            many.cpu_seconds <= 12 * few.cpu_seconds,
        ),
        Row(
            f"vSphere: peak memory of the controller at {large:,} VMs",
            "",
            f"{many.memory_mib:.1f} MiB",
            "64 MiB",
            many.memory_mib <= 64,
        ),
    ]
