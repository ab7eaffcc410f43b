"""nodemeta and its peers: how each is run, and what its answer must hold."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from .context import CACHE, Context, write_files
from .guests import TYPE_LABEL, ZONE_LABEL, NovaGuest
from .network import GUEST_ADDRESS, METADATA_ADDRESS

AFTERBURN = CACHE / "afterburn/bin/afterburn"

_SCRIPT = f"""set -e
zone=$(curl -fs "$@" http://{METADATA_ADDRESS}/openstack/latest/meta_data.json | jq -r .availability_zone)
type=$(curl -fs "$@" http://{METADATA_ADDRESS}/latest/meta-data/instance-type)
echo "{TYPE_LABEL}=$type,{ZONE_LABEL}=$zone"
"""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    answer: list[str]  # each must be in its output
    environment: dict[str, str] = field(default_factory=dict)
    # An agent is timed until it reports ready. Its answer is then in kubelet.env under this root.
    agent_root: Path | None = None


def _pairs(labels: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in labels.items()]


def nodemeta_labels(context: Context, root: Path, labels: dict[str, str]) -> Contender:
    return Contender("nodemeta", [str(context.nodemeta), "labels", "--root", str(root)], _pairs(labels))


def nodemeta_on_nova(context: Context, guest: NovaGuest) -> Contender:
    return nodemeta_labels(context, guest.root(context.scratch / "root"), guest.labels)


def nodemeta_show(context: Context, guest: NovaGuest) -> Contender:
    command = [str(context.nodemeta), "show", "--root", str(guest.root(context.scratch / "root"))]
    return Contender("`nodemeta show`", command, [guest.uuid, guest.zone, guest.flavor, GUEST_ADDRESS])


def nodemeta_until_ready(context: Context, guest: NovaGuest) -> Contender:
    root = guest.root(context.scratch / "agent-root")
    answer = [*_pairs(guest.labels), f"--node-ip={GUEST_ADDRESS}", f"--provider-id=openstack:///{guest.uuid}"]
    return Contender("`nodemeta run`", [str(context.nodemeta), "run", "--root", str(root)], answer, agent_root=root)


def afterburn(guest: NovaGuest) -> Contender:
    # The plain "openstack" provider would first try to mount a drive of this machine.
    command = [str(AFTERBURN), "--provider", "openstack-metadata", "--attributes", "/dev/stdout"]
    return Contender("Afterburn", command, [f"INSTANCE_UUID={guest.uuid}", f"INSTANCE_TYPE={guest.flavor}"])


def afterburn_without_roots(context: Context, guest: NovaGuest) -> Contender:
    store = write_files(context.scratch / "no-roots", {"empty.pem": ""})
    environment = {"SSL_CERT_FILE": str(store / "empty.pem"), "SSL_CERT_DIR": str(store)}
    return replace(afterburn(guest), name="Afterburn without roots", environment=environment)


def script(guest: NovaGuest, retries: bool = False) -> Contender:
    flags = ["--max-time", "5", "--retry", "30", "--retry-delay", "1", "--retry-connrefused"] if retries else []
    return Contender(
        "script with retries" if retries else "script",
        ["/bin/sh", "-c", _SCRIPT, "script", *flags],
        _pairs({ZONE_LABEL: guest.zone, TYPE_LABEL: guest.flavor}),
    )


def bare_curl(host: str, paths: Iterable[str], answer: list[str]) -> Contender:
    urls = [f"http://{host}{path}" for path in paths]
    return Contender("bare curl", ["curl", "--no-progress-meter", "--parallel", "--parallel-immediate", *urls], answer)
