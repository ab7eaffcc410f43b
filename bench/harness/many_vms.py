"""Mocks of the clouds' APIs with many VMs, which are listed in pages, found by id, and can be deleted."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from . import cloud_apis
from .cloud_apis import API_PORT, NOVA_PAGE, is_login
from .context import SAMPLES
from .server import NOT_FOUND, UNAUTHORIZED, Pace, Request, Server, at_once, json_reply, reply

Document = dict[str, Any]


def _sample(name: str) -> Document:
    document: Document = json.loads((SAMPLES / name).read_text())
    return document


def _query(request: Request) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(request.target).query))


class Cloud(ABC):
    """VM number N is named `worker-N`."""

    name: str
    scheme: str

    def __init__(self, size: int, port: int = API_PORT) -> None:
        self.port = port
        self.numbers = {self.id(number): number for number in range(size)}
        self.deleted: set[int] = set()
        self.is_down = False
        self.refuses_logins = False
        # Each request, with the length of its reply.
        self.served: list[tuple[Request, int]] = []

    def id(self, number: int) -> str:
        return str(uuid.UUID(int=number, version=4))

    def provider_id(self, number: int) -> str:
        return self.scheme + self.id(number)

    @property
    def files(self) -> dict[str, str]:
        """The credentials, under a root."""
        return {path: text.replace(str(API_PORT), str(self.port)) for path, text in self._files().items()}

    @contextmanager
    def serving(self, pace: Pace = at_once) -> Iterator[None]:
        with Server(self._handle, self.port, pace, address="127.0.0.1").start():
            yield

    def _handle(self, request: Request) -> bytes:
        data = reply("", "503 Service Unavailable") if self.is_down else self._answer(request)
        self.served.append((request, len(data)))
        return data

    def _existing(self) -> list[int]:
        return [number for number in self.numbers.values() if number not in self.deleted]

    def _find(self, vm_id: str) -> list[int]:
        return [self.numbers[vm_id]] if vm_id in self.numbers and self.numbers[vm_id] not in self.deleted else []

    @abstractmethod
    def _files(self) -> dict[str, str]: ...

    @abstractmethod
    def _answer(self, request: Request) -> bytes: ...


class OpenStack(Cloud):
    name, scheme = "OpenStack", "openstack:///"
    _SERVER = _sample("openstack/server1/server-2.47.json")["server"]
    _KEYSTONE = cloud_apis.openstack()

    def _files(self) -> dict[str, str]:
        return self._KEYSTONE.files

    def _server(self, number: int) -> object:
        return self._SERVER | {"id": self.id(number), "name": f"worker-{number}"}

    def _answer(self, request: Request) -> bytes:
        if is_login(request):
            # Both ports have four digits, so the length stays right.
            token = self._KEYSTONE.handler(request).replace(b":%d" % API_PORT, b":%d" % self.port)
            return UNAUTHORIZED if self.refuses_logins else token
        if request.headers.get("x-auth-token") != cloud_apis.TOKEN:
            return UNAUTHORIZED
        match request.path.removeprefix("/v2.1/servers/").split("/"):
            case ["detail"]:
                return self._page(_query(request))
            case [vm_id] if found := self._find(vm_id):
                return json_reply({"server": self._server(found[0])})
            case [vm_id, "os-instance-actions"] if vm_id in self.numbers:
                actions = [{"action": action, "instance_uuid": vm_id} for action in ("delete", "create")]
                return json_reply({"instanceActions": actions})
        return json_reply(_sample("openstack/nova/404-server.json"), "404 Not Found")

    def _page(self, query: dict[str, str]) -> bytes:
        after, limit = self.numbers.get(query.get("marker", ""), -1), min(int(query.get("limit", NOVA_PAGE)), NOVA_PAGE)
        listed = [number for number in self._existing() if number > after][:limit]
        page: Document = {"servers": [self._server(number) for number in listed]}
        if len(listed) == limit:
            link = f"http://127.0.0.1:{self.port}/v2.1/servers/detail?marker={self.id(listed[-1])}"
            page["servers_links"] = [{"rel": "next", "href": link}]
        return json_reply(page)


class CloudStack(Cloud):
    name, scheme = "CloudStack", "cloudstack:///"
    _MACHINE = _sample("cloudstack/api/200-one.json")["listvirtualmachinesresponse"]["virtualmachine"][0]
    _REST = cloud_apis.cloudstack()

    def _files(self) -> dict[str, str]:
        return self._REST.files

    def _answer(self, request: Request) -> bytes:
        query = _query(request)
        if query.get("command") != "listVirtualMachines" or "signature" not in query:
            return self._REST.handler(request)
        found = self._find(query["id"]) if "id" in query else self._existing()
        size = int(query.get("pagesize", 500))
        listed = found[(int(query.get("page", 1)) - 1) * size :][:size]
        machines = [self._MACHINE | {"id": self.id(number), "name": f"worker-{number}"} for number in listed]
        page = {"count": len(found), "virtualmachine": machines} if machines else {}
        return json_reply({"listvirtualmachinesresponse": page})


class QingCloud(Cloud):
    name, scheme = "QingCloud", "qingcloud://"
    _INSTANCE = _sample("qingcloud/replies/running.json")["instance_set"][0]

    def id(self, number: int) -> str:
        return f"i-{number:08}"

    def _files(self) -> dict[str, str]:
        return {"etc/qingcloud/config.yaml": cloud_apis.qingcloud().files["etc/qingcloud/client.yaml"]}

    def _instance(self, number: int) -> object:
        status = "ceased" if number in self.deleted else "running"
        return self._INSTANCE | {"instance_id": self.id(number), "instance_name": f"worker-{number}", "status": status}

    def _answer(self, request: Request) -> bytes:
        query = _query(request)
        if "signature" not in query:
            return UNAUTHORIZED
        found = [self.numbers[query["instances.1"]]] if "instances.1" in query else self._existing()
        found = found if query["is_cluster_node"] == "0" else []
        listed = found[int(query.get("offset", 0)) :][: min(int(query.get("limit", 20)), 100)]
        page = {"instance_set": [self._instance(number) for number in listed], "total_count": len(found)}
        return json_reply({"action": "DescribeInstancesResponse", "ret_code": 0} | page)


class Ovirt(Cloud):
    name, scheme = "oVirt", "ovirt://"
    _VM = _sample("ovirt/v4/vm.json")
    _REST = cloud_apis.ovirt()

    def _files(self) -> dict[str, str]:
        return self._REST.files

    def _vm(self, number: int) -> object:
        return self._VM | {"id": self.id(number), "name": f"worker-{number}"}

    def _answer(self, request: Request) -> bytes:
        if is_login(request) and self.refuses_logins:
            return json_reply(_sample("ovirt/sso/error-400.json"), "400 Bad Request")
        if request.headers.get("authorization") != f"Bearer {cloud_apis.TOKEN}":
            return self._REST.handler(request)
        query = _query(request)
        match request.path.removeprefix("/ovirt-engine/api/").split("/"):
            case ["vms", vm_id]:
                return json_reply(self._vm(found[0])) if (found := self._find(vm_id)) else NOT_FOUND
            case ["vms"] if query["search"].startswith("id="):
                listed = self._find(query["search"].removeprefix("id="))
            case ["vms"]:
                page, size = int(query["search"].rpartition(" page ")[2]), int(query["max"])
                listed = self._existing()[(page - 1) * size :][:size]
            case _:
                return self._REST.handler(request)
        return json_reply({"vm": [self._vm(number) for number in listed]} if listed else {})


class Proxmox(Cloud):
    """VM number N has the VM id N + 100."""

    name, scheme = "Proxmox VE", "proxmox://"
    HOSTS = 5

    def __init__(self, size: int, port: int = API_PORT) -> None:
        super().__init__(size, port)
        # It answers no more, while the list still has its VMs as running.
        self.dead_host = ""
        self._started = time.monotonic()
        self._rest = cloud_apis.proxmox_cluster(port, range(size))

    def host(self, number: int) -> str:
        return f"pve{number % self.HOSTS + 1}"

    def _files(self) -> dict[str, str]:
        return cloud_apis.proxmox_config([API_PORT])

    def _entry(self, number: int) -> object:
        place = {"id": f"qemu/{number + 100}", "vmid": number + 100, "node": self.host(number)}
        state = {"status": "running", "uptime": 9000 + int(time.monotonic() - self._started)}
        return (
            {"type": "qemu", "name": f"worker-{number}", "template": 0, "maxcpu": 4, "maxmem": 8 << 30} | place | state
        )

    def _answer(self, request: Request) -> bytes:
        if request.headers.get("authorization") != f"PVEAPIToken=bench@pve!bench=secret-{self.port}":
            return UNAUTHORIZED
        match request.path.removeprefix("/api2/json/").split("/"):
            case ["cluster", "resources"]:
                return json_reply({"data": [self._entry(number) for number in self._existing()]})
            case ["cluster", "nextid"] if int(free := _query(request)["vmid"]) - 100 in self.deleted:
                return json_reply({"data": free})
            case ["nodes", host, *_] if host == self.dead_host:
                return reply("", "595 No route to host")
            case ["nodes", host, "qemu", vmid, *_] if int(vmid) - 100 in self.deleted:
                message = f"Configuration file 'nodes/{host}/qemu-server/{vmid}.conf' does not exist"
                return json_reply({"data": None, "message": message}, f"500 {message}")
            case ["nodes", _, "qemu", vmid, "config"]:
                return json_reply({"data": {"digest": "0", "smbios1": f"uuid={self.id(int(vmid) - 100)}"}})
            case ["nodes", _, "qemu", _, "status", "current"]:
                return json_reply({"data": {"status": "running", "qmpstatus": "running"}})
        return self._rest(request)


ALL: list[type[Cloud]] = [OpenStack, CloudStack, QingCloud, Ovirt, Proxmox]
