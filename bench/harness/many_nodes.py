"""Small Nodes for the VMs of `many_vms`, and controllers for them."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .agents import Agent, agent_group
from .cluster import Cluster
from .context import BenchError, Context, wait_until, write_files
from .many_vms import Cloud

NODES = "/api/v1/nodes"


def node_name(cloud: Cloud, number: int) -> str:
    return f"{type(cloud).__name__.lower()}-{number}"


def ready(status: str) -> dict[str, Any]:
    return {"conditions": [{"type": "Ready", "status": status}]}


def node(cloud: Cloud, number: int, /, **labels: str) -> dict[str, Any]:
    """It is Ready, and has its provider ID."""
    return {
        "metadata": {"name": node_name(cloud, number), "labels": labels},
        "spec": {"providerID": cloud.provider_id(number)},
        "status": ready("True"),
    }


def create(cluster: Cluster, nodes: Iterable[object]) -> None:
    cluster.send_all(("POST", NODES, each) for each in nodes)


def silence(cluster: Cluster, cloud: Cloud, numbers: Iterable[int]) -> None:
    paths = (f"{NODES}/{node_name(cloud, number)}/status" for number in numbers)
    cluster.send_all(("PATCH", path, {"status": ready("Unknown")}) for path in paths)


@contextmanager
def controller(context: Context, cluster: Cluster, cloud: Cloud, *flags: str) -> Iterator[Agent]:
    root = write_files(context.scratch / f"root-{cloud.port}", cloud.files)
    own = [f"--kubeconfig={cluster.admin_kubeconfig('bench')}", "--lease=none"]
    with agent_group() as running:
        running.append(Agent(context, root, [*own, *flags], cloud.port + 10000, command="controller"))
        yield running[0]


def wait_for_running(agent: Agent, count: int) -> None:
    series = 'nodemeta_controller_nodes{state="running"}'
    wait_until(lambda: agent.metric(series) == count, f"the controller to see {count} VMs run", limit=180, every=0.5)


@contextmanager
def stopwatch(cluster: Cluster, count: int, is_done: Callable[[bytes], bool]) -> Iterator[Callable[[], float]]:
    """Gives a function that waits for `count` Nodes to change so that `is_done` holds, and gives the time."""
    with cluster.node_changes() as changes:
        started = time.monotonic()

        def wait() -> float:
            done = set()
            for change in changes:
                if is_done(change):
                    done.add(change.partition(b'"name":"')[2].partition(b'"')[0])
                if len(done) == count:
                    return time.monotonic() - started
            raise BenchError(f"only {len(done)} of {count} Nodes were done in time")

        yield wait
