"""What a controller asks of Proxmox VE, once it knows every VM."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from .. import cloud_apis
from ..agents import Agent, agent_group
from ..cluster import running_cluster
from ..context import BenchError, Context, wait_until, write_files
from ..network import guest_network
from ..report import Row
from ..server import Server

VMS, CLUSTERS = 1000, 2
PERIOD, PASSES = 3, 5


def _node(number: int) -> object:
    return {
        "metadata": {"name": f"worker-{number}"},
        "spec": {"providerID": f"proxmox://{cloud_apis.proxmox_uuid(number)}"},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"systemUUID": cloud_apis.proxmox_uuid(number)},
        },
    }


def _requests_a_pass(controller: Agent, servers: list[Server], vms: int) -> int:
    """The most that any cluster is asked from the end of one listing to the end of the next."""

    def listings() -> int:
        return controller.metric('nodemeta_controller_listings_total{result="ok"}')

    def wait_for_listing() -> list[int]:
        before = listings()
        wait_until(lambda: listings() > before, "a listing", limit=120)
        return [len(server.requests) for server in servers]

    running = 'nodemeta_controller_nodes{state="running"}'
    wait_until(lambda: controller.metric(running) == vms, "the controller to see every VM", limit=120, every=0.5)
    ends = [wait_for_listing() for _ in range(PASSES + 1)]
    if controller.metric(running) != vms:
        raise BenchError("the controller no longer sees every VM running")
    return max(ends[n + 1][cluster] - ends[n][cluster] for n in range(PASSES) for cluster in range(len(servers)))


def steady_pass(context: Context) -> list[Row]:
    vms = context.scaled(VMS)
    each = vms // CLUSTERS
    ports = [cloud_apis.API_PORT + number for number in range(CLUSTERS)]
    root = write_files(context.scratch / "root", cloud_apis.proxmox_config(ports))
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, ExitStack() as stack:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: cluster.request("POST", "/api/v1/nodes", _node(number)), range(vms)))
        servers = []
        for number, port in enumerate(ports):
            handler = cloud_apis.proxmox_cluster(port, range(number * each, (number + 1) * each))
            servers.append(stack.enter_context(Server(handler, port, address="127.0.0.1").start()))
        flags = [f"--kubeconfig={cluster.admin_kubeconfig('bench')}", "--lifecycle=evict", f"--refresh={PERIOD}s"]
        controller = Agent(context, root, flags, 19744, command="controller")
        stack.enter_context(agent_group()).append(controller)
        steady = _requests_a_pass(controller, servers, vms)
        first = max(sum(request.path.endswith("/config") for request in server.requests) for server in servers)
    return [
        Row(
            f"Proxmox: a steady pass over {vms:,} VMs in {CLUSTERS} clusters",
            f"since its start, it has read {first:,} VM configs of each cluster",
            f"{steady} requests for each cluster",
            "at most 2 for each cluster",
            steady <= 2,
        )
    ]
