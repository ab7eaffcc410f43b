"""Mocks of the cloud APIs, made from tests/samples. They count; tests/ checks the signatures."""

import functools
import json
import time
import uuid
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from .context import SAMPLES
from .guests import NovaGuest
from .server import NOT_FOUND, UNAUTHORIZED, Handler, Request, json_reply

API_PORT = 8080
API_URL = f"http://127.0.0.1:{API_PORT}"
NOVA_PAGE = 1000
TOKEN = "bench-token"


@dataclass(frozen=True)
class CloudApi:
    handler: Handler
    files: dict[str, str]  # the credentials, under a guest's root


def is_login(request: Request) -> bool:
    return request.path.endswith(("/auth/tokens", "/oauth/token", "/sso-logout"))


def _sample(name: str) -> str:
    return (SAMPLES / name).read_text()


def _sample_reply(name: str) -> bytes:
    return json_reply(json.loads(_sample(name)))


def _nova_listing(count: int) -> Handler:
    """Like Nova, it obeys `limit` up to its own, and a full page links to the next, even an empty one."""
    template = json.loads(_sample("openstack/server1/server-2.47.json"))["server"]
    servers = [template | {"id": str(uuid.UUID(int=n, version=4)), "name": f"worker-{n}"} for n in range(count)]
    starts = {"": 0} | {server["id"]: n + 1 for n, server in enumerate(servers)}

    @functools.cache
    def page(start: int, limit: int) -> bytes:
        listed = servers[start : start + limit]
        last = listed[-1]["id"] if len(listed) == limit else ""
        links = {"servers_links": [{"rel": "next", "href": f"{API_URL}/v2.1/servers/detail?marker={last}"}]}
        return json_reply({"servers": listed} | (links if last else {}))

    def handler(request: Request) -> bytes:
        query = dict(parse_qsl(urlsplit(request.target).query))
        return page(starts[query.get("marker", "")], min(int(query.get("limit", NOVA_PAGE)), NOVA_PAGE))

    # Making the usual pages must not count as a contender's time.
    for start in range(0, count + 1, NOVA_PAGE):
        page(start, NOVA_PAGE)
    return handler


def openstack(listed_servers: int = 0) -> CloudApi:
    token = json.loads(_sample("openstack/keystone/token-password.json").replace("http://127.0.0.1:15801", API_URL))
    token["token"]["expires_at"] = "2099-01-01T00:00:00.000000Z"
    server = _sample_reply("openstack/server1/server-2.47.json")
    listing = _nova_listing(listed_servers)

    def handler(request: Request) -> bytes:
        if is_login(request):
            return json_reply(token, "201 Created", f"X-Subject-Token: {TOKEN}\r\n")
        if request.headers.get("x-auth-token") != TOKEN:
            return UNAUTHORIZED
        if request.path == "/v2.1/servers/detail":
            return listing(request)
        return server if request.path == f"/v2.1/servers/{NovaGuest().uuid}" else NOT_FOUND

    login = "username = bench\npassword = bench\ntenant-name = k8s\ndomain-name = Default\nregion = RegionOne\n"
    return CloudApi(handler, {"etc/kubernetes/cloud.conf": f"[Global]\nauth-url = {API_URL}/v3\n{login}"})


def _signed(answer: Handler) -> Handler:
    return lambda request: answer(request) if "signature=" in request.target + request.body else UNAUTHORIZED


def cloudstack() -> CloudApi:
    config = f"[Global]\napi-url = {API_URL}/client/api\napi-key = bench\nsecret-key = bench\n"
    machines = json.loads(_sample("cloudstack/api/200-one.json"))
    offering_id = machines["listvirtualmachinesresponse"]["virtualmachine"][0]["serviceofferingid"]
    offerings = {"listserviceofferingsresponse": {"serviceoffering": [{"id": offering_id, "displaytext": "Medium"}]}}
    handler = _signed(lambda request: json_reply(offerings if "listServiceOfferings" in request.target else machines))
    return CloudApi(handler, {"etc/kubernetes/cloud-config": config})


def qingcloud() -> CloudApi:
    keys = "qy_access_key_id: bench\nqy_secret_access_key: bench\nzone: pek3\n"
    files = {
        "etc/qingcloud/instance-id": "i-abcd1234",
        "etc/qingcloud/client.yaml": f"{keys}host: 127.0.0.1\nport: {API_PORT}\nprotocol: http\n",
        "etc/kubernetes/cloud.conf": _sample("qingcloud/config/qingcloud.conf"),
    }
    return CloudApi(_signed(lambda _: _sample_reply("qingcloud/replies/running.json")), files)


def ovirt() -> CloudApi:
    documents = [json.loads(_sample(f"ovirt/v4/{name}.json")) for name in ("vm", "instancetype")]
    replies = {document["href"]: json_reply(document) for document in documents}

    def handler(request: Request) -> bytes:
        if is_login(request):
            return json_reply(json.loads(_sample("ovirt/sso/token.json")) | {"access_token": TOKEN})
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return UNAUTHORIZED
        return replies.get(request.path, NOT_FOUND)

    config = f"[connection]\nuri = {API_URL}/ovirt-engine/api\nusername = bench@internal\npassword = bench\n"
    return CloudApi(handler, {"etc/kubernetes/cloud.conf": config})


def proxmox_cluster(port: int, numbers: range) -> Handler:
    """A cluster with a token of its own, and a VM `worker-N` for each number."""
    started = time.monotonic()
    entry = {"type": "qemu", "node": "pve1", "status": "running", "template": 0, "maxcpu": 4, "maxmem": 8 << 30}
    # Every cluster counts its VM ids from 100.
    vms = dict(enumerate(numbers, 100))

    def handler(request: Request) -> bytes:
        if request.headers.get("authorization") != f"PVEAPIToken=bench@pve!bench=secret-{port}":
            return UNAUTHORIZED
        match request.path.removeprefix("/api2/json/").split("/"):
            case ["cluster", "resources"]:
                running = entry | {"uptime": 9000 + int(time.monotonic() - started)}
                listed = [{"id": f"qemu/{vmid}", "vmid": vmid, "name": f"worker-{n}"} for vmid, n in vms.items()]
                return json_reply({"data": [running | vm for vm in listed]})
            case ["cluster", "status"]:
                return json_reply({"data": [{"id": "cluster", "type": "cluster", "name": "bench", "quorate": 1}]})
            case ["nodes", "pve1", "qemu", vmid, "config"] if int(vmid) in vms:
                return json_reply({"data": {"digest": "0", "smbios1": f"uuid={proxmox_uuid(vms[int(vmid)])}"}})
            case ["nodes", "pve1", "qemu", vmid, "status", "current"] if int(vmid) in vms:
                return json_reply({"data": {"status": "running", "qmpstatus": "running"}})
        return NOT_FOUND

    return handler


def proxmox_config(ports: list[int]) -> dict[str, str]:
    clusters = [
        {
            "url": f"http://127.0.0.1:{port}/api2/json",
            "token_id": "bench@pve!bench",
            "token_secret": f"secret-{port}",
            "region": f"cluster-{port}",
        }
        for port in ports
    ]
    return {"etc/proxmox/config.yaml": "clusters:\n" + "".join(f"- {json.dumps(each)}\n" for each in clusters)}


def proxmox(vms: int) -> CloudApi:
    """One cluster. Its first VM is the guest."""
    dmi = {
        "sys/class/dmi/id/bios_vendor": "Proxmox distribution of EDK II",
        "sys/class/dmi/id/product_uuid": proxmox_uuid(0),
    }
    return CloudApi(proxmox_cluster(API_PORT, range(vms)), proxmox_config([API_PORT]) | dmi)


def proxmox_uuid(number: int) -> str:
    return str(uuid.UUID(int=number, version=4))
