"""Fetches the peers and the labs' servers. This is the only step that runs with an uplink."""

import os
import subprocess
import sys
from pathlib import Path

from .contenders import AFTERBURN
from .context import LABS, REPOSITORY
from .network import METADATA_ADDRESS

AFTERBURN_VERSION = "5.11.0"
OPENSTACK_LAB = Path(os.environ.get("LAB_HOME", "/var/tmp/nodemeta-openstack-lab"))
WITH_NEUTRON = {"LAB_METADATA_PROXY": f"{METADATA_ADDRESS}:80"}


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def _debian(*packages: str) -> None:
    _run(REPOSITORY / "tests/apt-install", *packages)


def tools() -> None:
    _debian("iproute2", "binutils", "mount", "time", "util-linux")


def nodemeta() -> Path:
    return Path(subprocess.check_output([REPOSITORY / "packaging/binary"], text=True).strip())


def peers() -> None:
    _debian("curl", "jq", "ca-certificates")
    if not AFTERBURN.exists():
        _debian("pkg-config", "libssl-dev")
        _run("cargo", "install", "--locked", f"afterburn@{AFTERBURN_VERSION}", "--root", AFTERBURN.parents[1])


def openstack_lab() -> None:
    settings = WITH_NEUTRON | {"LAB_HOME": str(OPENSTACK_LAB)}
    _run("env", *(f"{name}={value}" for name, value in settings.items()), LABS / "openstack/install")
    (OPENSTACK_LAB / "pycache").mkdir(exist_ok=True)


def kubernetes_lab() -> None:
    _debian("curl", "openssl")
    subprocess.run([LABS / "kubernetes/install"], check=True, stdout=subprocess.DEVNULL)
