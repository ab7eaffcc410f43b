"""The real kube-apiserver of tests/lab/kubernetes, with a log of every request that a node makes."""

import base64
import http.client
import json
import os
import re
import signal
import ssl
import subprocess
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .context import LABS, BenchError, wait_until, write_files
from .guests import NovaGuest

_PORT = 16443
_SENDERS = 8
_LONGEST_WATCH = 300
_AUDIT_POLICY = """apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ["system:nodes"]}, {level: Metadata, users: [bench]}]
"""


@dataclass(frozen=True)
class Call:
    user: str
    verb: str
    resource: str

    @property
    def writes(self) -> bool:
        return self.verb not in ("get", "list", "watch")


class Cluster:
    def __init__(self, lab: Path) -> None:
        self._lab = lab
        self._audit = lab / "nodes.jsonl"
        self.pid = int((lab / "apiserver.pid").read_text())
        policy = write_files(lab, {"policy.yaml": _AUDIT_POLICY}) / "policy.yaml"
        # A repeated flag overrides the lab's.
        self._command = Path(f"/proc/{self.pid}/cmdline").read_text().rstrip("\0").split("\0")
        self._command += [f"--audit-policy-file={policy}", f"--audit-log-path={self._audit}"]
        pem = re.findall(r"client-\w+-data: (\S+)", (lab / "admin.kubeconfig").read_text())
        (lab / "admin.pem").write_bytes(b"".join(map(base64.b64decode, pem)))
        self._tls = ssl.create_default_context(cafile=lab / "ca.crt")
        self._tls.load_cert_chain(lab / "admin.pem")

    def restart(self, down_for: float) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)  # as process 1, we have inherited it from the lab
        time.sleep(down_for)
        with (self._lab / "apiserver.log").open("a") as log:
            output = [(os.POSIX_SPAWN_DUP2, log.fileno(), descriptor) for descriptor in (1, 2)]
            # The lab's `down` knows its servers by their working directory.
            command = ["env", f"--chdir={self._lab}", *self._command]
            self.pid = os.posix_spawnp("env", command, os.environ, file_actions=output)
        (self._lab / "apiserver.pid").write_text(str(self.pid))
        wait_until(self._ready, "kube-apiserver", limit=120, every=0.3)

    def _ready(self) -> bool:
        with suppress(OSError, BenchError):
            return self.request("GET", "/readyz") == b"ok"
        return False

    def _connect(self, timeout: float = 60) -> "closing[http.client.HTTPSConnection]":
        return closing(http.client.HTTPSConnection("127.0.0.1", _PORT, context=self._tls, timeout=timeout))

    def request(self, method: str, path: str, document: object = None, headers: dict[str, str] | None = None) -> bytes:
        with self._connect() as connection:
            return _send(connection, method, path, document, headers).read()

    def send_all(self, requests: Iterable[tuple[str, str, object]]) -> None:
        """Each is a method, a path and a document. They share a few connections."""

        def send(share: list[tuple[str, str, object]]) -> None:
            with self._connect() as connection:
                for request in share:
                    _send(connection, *request).read()

        listed = list(requests)
        with ThreadPoolExecutor(_SENDERS) as pool:
            list(pool.map(send, (listed[first::_SENDERS] for first in range(_SENDERS))))

    @contextmanager
    def node_changes(self) -> Iterator[Iterable[bytes]]:
        """A watch's lines, from now on."""
        version = json.loads(self.request("GET", "/api/v1/nodes?limit=1"))["metadata"]["resourceVersion"]
        path = f"/api/v1/nodes?watch=1&resourceVersion={version}&timeoutSeconds={_LONGEST_WATCH}"
        with self._connect(_LONGEST_WATCH + 10) as connection:
            yield _send(connection, "GET", path, None)

    def register(self, guests: list[NovaGuest]) -> None:
        """Makes each guest's Node afresh, as a kubelet that knows nothing of the cloud would."""
        self.request("DELETE", "/api/v1/nodes")
        for guest in guests:
            node = {"metadata": {"name": guest.name}, "status": {"nodeInfo": {"systemUUID": guest.uuid}}}
            self.request("POST", "/api/v1/nodes", node)

    def kubeconfig(self, guest: NovaGuest) -> Path:
        """The credential of that guest's kubelet."""
        path = self._lab / f"{guest.name}.kubeconfig"
        if not path.exists():
            script = '. "$0/env" && node_kubeconfig "$1"'
            path.write_bytes(subprocess.check_output(["bash", "-c", script, self._lab, guest.name]))
        return path

    def admin_kubeconfig(self, user: str) -> Path:
        """A credential with every right. The requests of the user `bench` are logged."""
        path = self._lab / f"{user}.kubeconfig"
        if not path.exists():
            script = '. "$0/env" && _kube_cert_config "/O=system:masters/CN=$1"'
            path.write_bytes(subprocess.check_output(["bash", "-c", script, self._lab, user]))
        return path

    def count_right(self, guests: list[NovaGuest]) -> int:
        items = json.loads(self.request("GET", "/api/v1/nodes"))["items"]
        nodes = {node["metadata"]["name"]: node for node in items}
        return sum(_is_right(nodes[guest.name], guest) for guest in guests)

    def mark(self) -> int:
        return self._audit.stat().st_size

    def calls_since(self, mark: int) -> list[Call]:
        *whole_lines, _ = self._audit.read_bytes()[mark:].split(b"\n")
        # A mark can fall inside a line.
        events = (json.loads(line) for line in whole_lines if line.startswith(b'{"kind":"Event"'))
        return [Call(it["user"]["username"], it["verb"], it.get("objectRef", {}).get("resource", "")) for it in events]


def _send(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    document: object,
    headers: dict[str, str] | None = None,
) -> http.client.HTTPResponse:
    body = None if document is None else json.dumps(document).encode()
    kind = "merge-patch+json" if method == "PATCH" else "json"
    connection.request(method, path, body, {"Content-Type": f"application/{kind}"} | (headers or {}))
    response = connection.getresponse()
    if response.status >= 300:
        raise BenchError(f"{method} {path} gave {response.status}: {response.read()[:500]!r}")
    return response


def _is_right(node: dict[str, Any], guest: NovaGuest) -> bool:
    labels, provider_id = node["metadata"].get("labels"), node["spec"].get("providerID")
    return bool(labels == guest.labels and provider_id == f"openstack:///{guest.uuid}")


@contextmanager
def running_cluster(folder: Path) -> Iterator[Cluster]:
    """Starts the lab on the loopback of the caller's namespace."""
    subprocess.run([LABS / "kubernetes/up", "--port", str(_PORT), folder], check=True)
    try:
        cluster = Cluster(folder)
        cluster.restart(down_for=0)
        yield cluster
    finally:
        subprocess.run([LABS / "kubernetes/down", folder], check=True)
