"""The controller's approval of serving certificates, on the real API server."""

import base64
import json
import signal
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from .. import cloud_apis
from ..agents import Agent, agent_group
from ..cluster import Cluster, running_cluster
from ..context import SAMPLES, BenchError, Context, wait_until, write_files
from ..network import guest_network
from ..report import Row, duration
from ..server import Request, Server, json_reply

FEW, MANY, SINGLES = 100, 1000, 5
LOOKUP_GAP = 10
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_SERVER = json.loads((SAMPLES / "openstack/server1/server-2.47.json").read_text())["server"]
# The mock's servers all have the sample's address.
OWN, NOT_OWN = "192.0.2.10", "192.0.2.99"
_Item = TypeVar("_Item")


def _id(number: int) -> str:
    return str(uuid.UUID(int=number, version=4))


def _for_each(action: Callable[[_Item], object], items: Iterable[_Item]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(action, items))


@dataclass
class Site:
    cluster: Cluster
    controller: Agent
    key: str
    cloud_requests: list[Request]

    def prepare(self, number: int, address: str = OWN) -> Callable[[], object]:
        """Signs a request of that Node, and gives the call that sends it."""
        name = f"worker-{number}"
        command = ["openssl", "req", "-new", "-key", self.key, "-subj", f"/O=system:nodes/CN=system:node:{name}"]
        pem = subprocess.check_output([*command, "-addext", f"subjectAltName=DNS:{name},IP:{address}"])
        spec = {
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
            "request": base64.b64encode(pem).decode(),
        }
        kubelet = {"Impersonate-User": f"system:node:{name}", "Impersonate-Group": "system:nodes"}
        return lambda: self.cluster.request(
            "POST", REQUESTS, {"metadata": {"generateName": "csr-"}, "spec": spec}, kubelet
        )

    def approved(self) -> int:
        return self.controller.metric("nodemeta_controller_serving_certs_approved_total")

    def seconds_until(self, approved: int, start: Callable[[], object]) -> float:
        started = time.monotonic()
        start()
        wait_until(lambda: self.approved() >= approved, "the approvals", limit=300)
        return time.monotonic() - started

    def one(self, number: int) -> float:
        return self.seconds_until(self.approved() + 1, self.prepare(number))

    def at_once(self, numbers: range) -> float:
        """The controller is stopped while they are sent, so that the sender's pace is not measured."""
        senders = [self.prepare(number) for number in numbers]
        goal, process = self.approved() + len(numbers), self.controller.process
        process.send_signal(signal.SIGSTOP)
        _for_each(lambda send: send(), senders)
        return self.seconds_until(goal, lambda: process.send_signal(signal.SIGCONT))


def _single_row(site: Site, numbers: range) -> Row:
    first = len(site.cloud_requests)
    seconds = statistics.median(site.one(number) for number in numbers)
    asked = (len(site.cloud_requests) - first) / len(numbers)
    figure, target = f"{duration(seconds)}, {asked:g} cloud request", "within 1 s, with at most 1 request"
    return Row("A serving certificate is approved", "", figure, target, seconds <= 1 and asked <= 1)


def _flood_row(site: Site, flooder: int, size: int, others: range) -> Row:
    send, first, started = site.prepare(flooder, NOT_OWN), len(site.cloud_requests), time.monotonic()
    before = site.approved()
    with ThreadPoolExecutor(2) as pool:
        flood = [pool.submit(send) for _ in range(size)]
        flood[size // 4].result()
        seconds = max(site.one(number) for number in others)
        for sent in flood:
            sent.result()
    time.sleep(2 * LOOKUP_GAP)
    if site.approved() != before + len(others):
        raise BenchError("a bad request was approved")
    asked, elapsed = len(site.cloud_requests) - first - len(others), time.monotonic() - started
    return Row(
        f"A node sends {size:,} bad requests for a certificate",
        "",
        f"others wait at most {duration(seconds)}; {asked} cloud requests in {elapsed:.0f} s",
        f"others within 1 s; 1 request in {LOOKUP_GAP} s",
        seconds <= 1 and asked <= 1 + elapsed // LOOKUP_GAP,
    )


def approvals(context: Context) -> list[Row]:
    few, many = context.scaled(FEW), context.scaled(MANY)
    size, cloud_requests = many + 2 * SINGLES + 1, list[Request]()
    api, key = cloud_apis.openstack(size), str(context.scratch / "kubelet.key")
    root = write_files(context.scratch / "root", api.files)
    subprocess.run(["openssl", "ecparam", "-genkey", "-name", "prime256v1", "-out", key], check=True)
    servers = {f"/v2.1/servers/{_id(n)}": {"id": _id(n), "name": f"worker-{n}"} for n in range(size)}

    def handle(request: Request) -> bytes:
        cloud_requests.append(request)
        server = servers.get(request.path)
        return json_reply({"server": _SERVER | server}) if server else api.handler(request)

    with (
        guest_network(),
        running_cluster(context.scratch / "lab") as cluster,
        Server(handle, cloud_apis.API_PORT, address="127.0.0.1").start(),
        agent_group() as running,
    ):
        status = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": OWN}],
        }
        nodes = (
            {"metadata": {"name": f"worker-{n}"}, "spec": {"providerID": f"openstack:///{_id(n)}"}, "status": status}
            for n in range(size)
        )
        _for_each(lambda node: cluster.request("POST", "/api/v1/nodes", node), nodes)
        flags = [f"--kubeconfig={cluster.admin_kubeconfig('bench')}", "--approve-serving-certs", "--refresh=1h"]
        # With no Lease, the controller can be stopped for a while.
        flags += ["--lease=none", "--skip-finding=label-missing"]
        running.append(controller := Agent(context, root, flags, 19744, command="controller"))
        wait_until(lambda: controller.metric('nodemeta_controller_nodes{state="running"}') == size, "the Nodes", 120)
        site = Site(cluster, controller, key, cloud_requests)
        single = _single_row(site, range(many, many + SINGLES))
        short, long = site.at_once(range(few)), site.at_once(range(many))
        flood = _flood_row(site, size - 1, many, range(many + SINGLES, size - 1))
    case, figure = f"{many:,} serving certificates at once", f"{duration(long)} ({long / short:.1f}×)"
    return [single, Row(case, f"{few:,}: {duration(short)}", figure, "at most 12×", long <= 12 * short), flood]
