"""What the agent asks of the real kube-apiserver when its Node is already right."""

import re
import shutil
import time
from collections import Counter
from pathlib import Path

from ..agents import Agent, agent_group
from ..cluster import Call, Cluster, running_cluster
from ..contenders import Contender
from ..context import BenchError, Context, wait_until
from ..guests import NovaGuest, on_openstack
from ..measure import run
from ..network import GUEST_ADDRESS
from ..report import Row

QUIET_SECONDS = 3


def _register_with_our_flags(context: Context, cluster: Cluster, guest: NovaGuest, root: Path) -> None:
    """Makes the Node that a kubelet would make from kubelet.env."""
    run(Contender("nodemeta", [str(context.nodemeta), "write", f"--root={root}"], []))
    flags = dict(re.findall(r'--([a-z-]+)=([^\s"]+)', (root / "run/nodemeta/kubelet.env").read_text()))
    labels = dict(label.split("=") for label in flags["node-labels"].split(","))
    if (labels, flags["node-ip"]) != (guest.labels, GUEST_ADDRESS):
        raise BenchError(f"the kubelet's flags are wrong: {flags}")
    own = {"kubernetes.io/hostname": guest.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    addresses = [{"type": "InternalIP", "address": flags["node-ip"]}, {"type": "Hostname", "address": guest.name}]
    node = {
        "metadata": {"name": guest.name, "labels": labels | own},
        "spec": {"providerID": flags["provider-id"]},
        "status": {"addresses": addresses, "nodeInfo": {"systemUUID": guest.uuid}},
    }
    cluster.request("POST", "/api/v1/nodes", node)


def _boot(context: Context, cluster: Cluster, guest: NovaGuest, root: Path) -> list[Call]:
    """All that an agent asks from its start until it is in sync and has fallen silent."""
    shutil.rmtree(root / "run")
    flags, mark = ["--sync-node", f"--kubeconfig={cluster.kubeconfig(guest)}"], cluster.mark()

    def is_quiet() -> bool:
        before = cluster.calls_since(mark)
        time.sleep(QUIET_SECONDS)
        return cluster.calls_since(mark) == before

    with agent_group() as agents:
        agents.append(agent := Agent(context, root, flags, metrics_port=9100))
        wait_until(lambda: agent.metric("nodemeta_node_in_sync") == 1, "the Node to be in sync", limit=60)
        wait_until(is_quiet, "the agent's last request", limit=60)
    if not (calls := cluster.calls_since(mark)):
        raise BenchError("the audit log has none of the agent's requests")
    return calls


def _row(which: str, calls: list[Call]) -> Row:
    kinds = Counter(f"{call.verb} {call.resource}".strip() for call in calls)
    figure = f"{len(calls)} ({', '.join(f'{count} {kind}' for kind, count in kinds.items())})"
    return Row(f"Kubernetes requests to boot a Node {which}", "", figure, "at most 4", len(calls) <= 4)


def right_node(context: Context) -> list[Row]:
    guest = NovaGuest()
    root = guest.root(context.scratch / "root")
    with on_openstack(), running_cluster(context.scratch / "lab") as cluster:
        _register_with_our_flags(context, cluster, guest, root)
        return [
            _row("that the kubelet registered with nodemeta's flags", _boot(context, cluster, guest, root)),
            _row("that an agent has synced before", _boot(context, cluster, guest, root)),
        ]
