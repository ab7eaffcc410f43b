"""A mock of a vCenter with many VMs. It counts and checks logins; tests/ checks the requests themselves."""

import json
import re
import uuid

from .cloud_apis import API_URL, CloudApi
from .server import NOT_FOUND, UNAUTHORIZED, Request, json_reply, reply

PAGE = 100
HOSTS = 64
_SESSION = "bench-session"
_CONFIG = f"""\
global: {{server: "{API_URL}", user: bench, password: bench, datacenters: [DC0]}}
labels: {{zone: k8s-zone, region: k8s-region}}
"""
_SERVICE = """<returnval><rootFolder type="Folder">group-d1</rootFolder>
<propertyCollector type="PropertyCollector">propertyCollector</propertyCollector>
<viewManager type="ViewManager">ViewManager</viewManager>
<about><apiVersion>8.0.3.0</apiVersion><instanceUuid>bench</instanceUuid></about>
<sessionManager type="SessionManager">SessionManager</sessionManager>
<searchIndex type="SearchIndex">SearchIndex</searchIndex></returnval>"""
# Each with its type, name and parent.
_ENTITIES = {
    "group-d1": ("Folder", "Datacenters", ""),
    "datacenter-2": ("Datacenter", "DC0", "group-d1"),
    "group-v3": ("Folder", "vm", "datacenter-2"),
    "domain-c4": ("ClusterComputeResource", "cluster", "datacenter-2"),
    "resgroup-5": ("ResourcePool", "Resources", "domain-c4"),
} | {f"host-{number}": ("HostSystem", f"esx-{number}", "domain-c4") for number in range(HOSTS)}
_TAGS = {"datacenter-2": "k8s-region", "domain-c4": "k8s-zone"}


def vm_uuid(number: int) -> str:
    return str(uuid.UUID(int=0x4210A1B2C3D4 << 80 | number, version=4))


def vm_address(number: int) -> str:
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def is_page(request: Request) -> bool:
    return "<token>" in request.body or ">view-VirtualMachine<" in request.body


def is_login(request: Request) -> bool:
    return "<Login " in request.body or request.path.endswith("/session")


def _object(kind: str, name: str, values: dict[str, str]) -> str:
    def value(text: str) -> str:
        return f'<val type="{_ENTITIES[text][0]}">{text}</val>' if text in _ENTITIES else f"<val>{text}</val>"

    properties = "".join(
        f"<propSet><name>{path}</name>{value(text)}</propSet>" for path, text in values.items() if text
    )
    return f'<objects><obj type="{kind}">{name}</obj>{properties}</objects>'


def _nic(key: int, address: str) -> str:
    return (
        f"<GuestNicInfo><network>VM Network</network><ipAddress>{address}</ipAddress>"
        f"<macAddress>00:50:56:00:00:01</macAddress><connected>true</connected><deviceConfigId>{key}</deviceConfigId>"
        f"<ipConfig><ipAddress><ipAddress>{address}</ipAddress><prefixLength>8</prefixLength>"
        "<state>preferred</state></ipAddress></ipConfig></GuestNicInfo>"
    )


def _vm(number: int) -> str:
    """Like a node, it reports a few of its pods' interfaces too."""
    values = {
        "name": f"worker-{number}",
        "parent": "group-v3",
        "resourcePool": "resgroup-5",
        "guest.hostName": f"worker-{number}",
        "guest.net": _nic(4000, vm_address(number)) + _nic(-1, "fe80::1") * 4,
        "summary.config.uuid": vm_uuid(number),
        "summary.config.template": "false",
        "summary.config.numCpu": "4",
        "summary.config.memorySizeMB": "8192",
        "summary.config.guestId": "ubuntu64Guest",
        "runtime.powerState": "poweredOn",
        "runtime.connectionState": "connected",
        "runtime.host": f"host-{number % HOSTS}",
    }
    return _object("VirtualMachine", f"vm-{number}", values)


def _field(request: Request, name: str) -> str:
    found = re.search(rf"<{name}>([^<]*)<", request.body)
    return found[1] if found else ""


def _rest(request: Request, path: str) -> bytes:
    if path == "session":
        is_right = request.headers.get("authorization") == "Basic YmVuY2g6YmVuY2g="
        return json_reply({"value": _SESSION}) if is_right else UNAUTHORIZED
    if request.headers.get("vmware-api-session-id") != _SESSION:
        return UNAUTHORIZED
    match path.split("/id:"):
        case ["tagging/tag-association"]:
            tagged = [each for each in json.loads(request.body)["object_ids"] if each["id"] in _TAGS]
            return json_reply({"value": [{"object_id": each, "tag_ids": [each["id"]]} for each in tagged]})
        case ["tagging/tag", tag]:
            return json_reply({"value": {"name": _ENTITIES[tag][1], "category_id": _TAGS[tag]}})
        case ["tagging/category", category]:
            return json_reply({"value": {"name": category}})
    return NOT_FOUND


def vcenter(listed: int) -> CloudApi:
    """A search by UUID also finds VMs beyond those that are listed, as it would new ones."""
    entities = "".join(_object(kind, key, {"name": name, "parent": up}) for key, (kind, name, up) in _ENTITIES.items())
    pages = ["".join(map(_vm, range(start, min(start + PAGE, listed)))) for start in range(0, listed, PAGE)]

    def content(request: Request, method: str) -> str:
        if is_page(request):
            index = int(_field(request, "token") or 0)
            token = f"<token>{index + 1}</token>" if index + 1 < len(pages) else ""
            return f"<returnval>{token}{pages[index]}</returnval>"
        match method:
            case "RetrieveServiceContent":
                return _SERVICE
            case "CreateContainerView":
                return f'<returnval type="ContainerView">view-{_field(request, "type")}</returnval>'
            case "FindAllByUuid":
                number = int(_field(request, "uuid")[-12:], 16)
                is_found = _field(request, "uuid") == vm_uuid(number)
                return f'<returnval type="VirtualMachine">vm-{number}</returnval>' if is_found else ""
            case "RetrievePropertiesEx":
                vms = "".join(_vm(int(number)) for number in re.findall(r">vm-(\d+)<", request.body))
                return f"<returnval>{vms}{entities}</returnval>"
        return ""

    def handler(request: Request) -> bytes:
        if request.path != "/sdk":
            return _rest(request, request.path.removeprefix("/rest/com/vmware/cis/"))
        method = re.findall(r"<Body><(\w+)", request.body)[0]
        has_session = request.headers.get("cookie") == f"vmware_soap_session={_SESSION}"
        if not (has_session or method == "RetrieveServiceContent" or _field(request, "password") == "bench"):
            return UNAUTHORIZED
        body = f"<Envelope><Body><{method}Response>{content(request, method)}</{method}Response></Body></Envelope>"
        return reply(body, headers=f"Content-Type: text/xml\r\nSet-Cookie: vmware_soap_session={_SESSION}\r\n")

    return CloudApi(handler, {"etc/kubernetes/vsphere.conf": _CONFIG})
