"""The VMs that nodemeta believes it runs on: their files, metadata services and right labels."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .context import SAMPLES, write_files
from .network import METADATA_ADDRESS, OPENSTACK_MAC, ROUTER_ADDRESS, guest_network
from .server import NOT_FOUND, Handler, Pace, Server, at_once, reply

ZONE_LABEL = "topology.kubernetes.io/zone"
TYPE_LABEL = "node.kubernetes.io/instance-type"
CLOUDSTACK_ID = "11111111-2222-4333-8444-555555555555"
CLOUDSTACK_MAC = "02:00:00:00:02:0a"

_NOVA_METADATA = SAMPLES / "openstack/server1/metadata"


def _documents(folder: Path, prefix: str) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {f"{prefix}/{path.relative_to(folder)}".removesuffix("/index.txt"): path.read_text() for path in files}


def serving(documents: dict[str, str]) -> Handler:
    replies = {path: reply(text) for path, text in documents.items()}
    return lambda request: replies.get(request.path.rstrip("/"), NOT_FOUND)


def dmi_root(folder: Path, vendor: str, product: str, uuid: str) -> Path:
    write_files(folder / "sys/class/dmi/id", {"sys_vendor": vendor, "product_name": product, "product_uuid": uuid})
    return folder


@dataclass(frozen=True)
class NovaGuest:
    """By default, the server whose replies were captured from the real Nova."""

    uuid: str = "194abf67-95f4-4057-9383-d865b19bb624"
    name: str = "worker-1"
    zone: str = "zone-a"
    flavor: str = "m1.large"

    @property
    def labels(self) -> dict[str, str]:
        return {"nodemeta/cloud": "openstack", ZONE_LABEL: self.zone, TYPE_LABEL: self.flavor}

    def root(self, folder: Path) -> Path:
        return dmi_root(folder, "OpenStack Foundation", "OpenStack Nova", self.uuid)

    def documents(self, prefix: str = "") -> dict[str, str]:
        documents = _documents(_NOVA_METADATA, prefix)
        own = {"uuid": self.uuid, "name": self.name, "availability_zone": self.zone}
        for path, text in documents.items():
            if path.endswith("/meta_data.json"):
                documents[path] = json.dumps(json.loads(text) | own)
        documents[f"{prefix}/latest/meta-data/instance-type"] = self.flavor
        documents[f"{prefix}/latest/meta-data/placement/availability-zone"] = self.zone
        return documents


def cloudstack_root(folder: Path) -> Path:
    """A KVM guest with systemd-networkd's lease from the virtual router."""
    shutil.copytree(SAMPLES / "cloudstack/leases/networkd", folder)
    return dmi_root(folder, "Apache Software Foundation", "CloudStack KVM Hypervisor", CLOUDSTACK_ID)


@contextmanager
def _metadata_service(mac: str, address: str, documents: dict[str, str], pace: Pace) -> Iterator[Server]:
    with guest_network(mac) as cloud:
        cloud.add_address(address)
        with cloud.entered():
            server = Server(serving(documents), pace=pace, address=address)
        with server:
            yield server.start()


@contextmanager
def on_openstack(pace: Pace = at_once) -> Iterator[Server]:
    """Enters the network of the default NovaGuest, with its metadata service running."""
    with _metadata_service(OPENSTACK_MAC, METADATA_ADDRESS, NovaGuest().documents(), pace) as server:
        yield server


@contextmanager
def on_cloudstack(pace: Pace = at_once) -> Iterator[Server]:
    """Enters the network of the CloudStack guest, with its router's metadata service running."""
    documents = _documents(SAMPLES / "cloudstack/metadata/isolated", "/latest/meta-data")
    documents["/latest/meta-data"] = documents.pop("/latest/meta-data/meta-data")
    with _metadata_service(CLOUDSTACK_MAC, ROUTER_ADDRESS, documents, pace) as server:
        yield server
