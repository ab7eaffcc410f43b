"""`audit` and `controller` on the real API server, with Nodes of real size."""

import json
import statistics
import subprocess
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import cloud_apis
from ..agents import Agent, agent_group
from ..cluster import Cluster, running_cluster
from ..contenders import Contender
from ..context import CLEAN_ENVIRONMENT, SAMPLES, BenchError, Context, wait_until, write_files
from ..measure import median_seconds, peak_mib
from ..network import guest_network
from ..report import Row, duration
from ..server import Request, Server, json_reply

SMALL, LARGE = 500, 5000
IMAGES = 50
PERIOD = 15
USER = "bench"
COSTS = ["`audit` of", "CPU time of the controller's start and first pass over"]
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
_SERVER = json.loads((SAMPLES / "openstack/server1/server-2.47.json").read_text())["server"]


def _id(number: int) -> str:
    return str(uuid.UUID(int=number, version=4))


def _healthy(number: int, labels: dict[str, str], addresses: object) -> object:
    """As the controller leaves it."""
    images = [
        {"names": [f"registry.example.org/team/app-{n}{end}" for end in (f"@sha256:{n:064x}", ":v1")], "sizeBytes": n}
        for n in range(IMAGES)
    ]
    kinds = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    own = {"kubernetes.io/hostname": f"worker-{number}", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return {
        "metadata": {
            "name": f"worker-{number}",
            "labels": labels | own,
            "annotations": {"nodemeta/controller-labels": json.dumps(labels)},
        },
        "spec": {"providerID": f"openstack:///{_id(number)}"},
        "status": {
            "addresses": addresses,
            "conditions": [{"type": kind, "status": status} for kind, status in kinds.items()],
            "images": images,
            "nodeInfo": {"systemUUID": _id(number)},
        },
    }


@dataclass
class Site:
    """A cluster, and a Nova that has a server for each of its Nodes."""

    context: Context
    cluster: Cluster
    root: Path
    requests: list[Request]
    size: int = 0

    @property
    def flags(self) -> list[str]:
        return [f"--kubeconfig={self.cluster.admin_kubeconfig(USER)}"]

    @contextmanager
    def grown_to(self, size: int) -> Iterator[None]:
        api = cloud_apis.openstack(size)
        write_files(self.root, api.files)

        def handle(request: Request) -> bytes:
            self.requests.append(request)
            name = request.path.removeprefix("/v2.1/servers/")
            return json_reply({"server": _SERVER | {"id": name}}) if name.count("-") == 4 else api.handler(request)

        with Server(handle, cloud_apis.API_PORT, address="127.0.0.1").start():
            get = [str(self.context.nodemeta), "instance", "get", _id(0), "-ojson", f"--root={self.root}"]
            wanted = json.loads(subprocess.check_output(get, env=CLEAN_ENVIRONMENT))
            nodes = (_healthy(number, wanted["labels"], wanted["addresses"]) for number in range(self.size, size))
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda node: self.cluster.request("POST", "/api/v1/nodes", node), nodes))
            self.size = size
            yield

    def audit(self) -> Contender:
        command = [str(self.context.nodemeta), "audit", f"--root={self.root}", *self.flags]
        return Contender("audit", command, [f"0 findings in {self.size} Nodes, {self.size} running"])

    def controller(self, port: int, *more: str) -> Agent:
        flags = [*self.flags, "--initialize-node", "--lifecycle=delete", f"--refresh={PERIOD}s", *more]
        return Agent(self.context, self.root, flags, port, command="controller")

    def join(self, number: int) -> float:
        """Registers a Node, and gives the time until its taint is gone."""
        path = f"/api/v1/nodes/joining-{number}"
        node = {
            "metadata": {"name": f"joining-{number}"},
            "spec": {"taints": [{"key": UNINITIALIZED, "effect": "NoSchedule"}]},
            "status": {"nodeInfo": {"systemUUID": _id(10**6 + number)}},
        }
        started = time.monotonic()
        self.cluster.request("POST", "/api/v1/nodes", node)
        wait_until(lambda: UNINITIALIZED.encode() not in self.cluster.request("GET", path), "the taint", 90, 0.02)
        return time.monotonic() - started


def _wait_for(controller: Agent, metric: str, at_least: int) -> None:
    wait_until(lambda: controller.metric(f"nodemeta_controller_{metric}") >= at_least, metric, limit=300, every=0.5)


def _first_pass_cpu_seconds(site: Site) -> float:
    """From a controller's start until it has compared every Node and has nothing left to do."""
    with agent_group() as running:
        running.append(controller := site.controller(19744, "--lease=none"))
        _wait_for(controller, 'nodes{state="running"}', site.size)

        def is_idle() -> bool:
            before = controller.cpu_seconds()
            time.sleep(0.2)
            return controller.cpu_seconds() - before < 0.002

        wait_until(is_idle, "the end of the first pass", limit=120, every=0)
        return controller.cpu_seconds()


def _costs(site: Site, rounds: int) -> tuple[float, float]:
    """The time of `audit`, and the CPU time of a controller's first pass."""
    [audit] = median_seconds([site.audit()], rounds)
    return audit, statistics.median(_first_pass_cpu_seconds(site) for _ in range(rounds))


def _pass_row(site: Site, controller: Agent) -> Row:
    mark = site.cluster.mark()
    _wait_for(controller, "listings_total", 1)
    first = len(site.requests)
    _wait_for(controller, "listings_total", 2)
    pages = sum(request.path.endswith("/detail") for request in site.requests[first:])
    others = len(site.requests) - first - pages
    if controller.metric('nodemeta_controller_nodes{state="running"}') != site.size:
        raise BenchError("the controller does not see every instance running")
    writes = sum(call.writes and call.resource in ("nodes", "events") for call in site.cluster.calls_since(mark))
    listing = site.size // cloud_apis.NOVA_PAGE + 1
    return Row(
        f"A pass over {site.size:,} healthy Nodes",
        f"the listing has {listing} pages",
        f"{pages} pages, {others} other cloud requests, {writes} writes",
        "those pages and no other request; no write",
        (pages, others, writes) == (listing, 0, 0),
    )


def _controller_rows(site: Site) -> list[Row]:
    with agent_group() as running:
        running.append(leader := site.controller(19744))
        rows = [_pass_row(site, leader)]
        first, seconds = len(site.requests), site.join(1)
        asked = sum(not request.path.endswith("/detail") for request in site.requests[first:])
        figure, met = f"{duration(seconds)}, {asked} cloud request", seconds <= 1 and asked == 1
        rows.append(Row("A new Node is initialised", "", figure, "within 1 s, with 1 request", met))
        case, memory = f"Peak memory of the controller at {site.size:,} Nodes", leader.memory_mib("VmHWM")
        rows.append(Row(case, "", f"{memory:.1f} MiB", "64 MiB", memory <= 64))

        running.append(standby := site.controller(19745))
        _wait_for(standby, "ready", 1)
        leader.process.kill()
        seconds = site.join(2)
        return [*rows, Row("The leader is killed, and another acts", "", duration(seconds), "20 s", seconds <= 20)]


def nodes(context: Context) -> list[Row]:
    small, large, rounds = context.scaled(SMALL), context.scaled(LARGE), 1 if context.quick else 3
    with guest_network(), running_cluster(context.scratch / "lab") as cluster:
        site = Site(context, cluster, context.scratch / "root", [])
        with site.grown_to(small):
            small_costs = _costs(site, rounds)
        with site.grown_to(large):
            large_costs, memory = _costs(site, rounds), peak_mib(site.audit(), rounds)
            rows = _controller_rows(site)
    return [
        *rows,
        Row(f"Peak memory of `audit` at {large:,} Nodes", "", f"{memory:.1f} MiB", "100 MiB", memory <= 100),
        *(
            Row(
                f"{what} {large:,} Nodes",
                f"{small:,} Nodes: {duration(few)}",
                f"{duration(many)} ({many / few:.1f}×)",
                "at most 12×",
                many <= 12 * few,
            )
            for what, few, many in zip(COSTS, small_costs, large_costs, strict=True)
        ),
    ]
