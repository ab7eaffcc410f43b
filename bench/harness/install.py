"""Fetches the peers and the labs' servers. This is the only step that runs with an uplink."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .contenders import AFTERBURN, CLOUD_INIT
from .context import CACHE, LABS, REPOSITORY
from .network import METADATA_ADDRESS

AFTERBURN_VERSION = "5.11.0"
OPENSTACK_LAB = Path(os.environ.get("LAB_HOME", "/var/tmp/nodemeta-openstack-lab"))
WITH_NEUTRON = {"LAB_METADATA_PROXY": f"{METADATA_ADDRESS}:80"}

_APT = ["apt-get", "-q", "-o", "DPkg::Lock::Timeout=900"]
_CLOUD_INIT_LIBRARIES = [
    "configobj",
    "jinja2",
    "jsonpatch",
    "jsonschema",
    "netifaces",
    "oauthlib",
    "requests",
    "serial",
    "yaml",
]


def _run(*command: str | Path, cwd: str | None = None) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, cwd=cwd)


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


def cloud_init() -> None:
    """Unpacked, never installed: its services would take over this machine at the next boot."""
    _debian(*(f"python3-{name}" for name in _CLOUD_INIT_LIBRARIES))
    if CLOUD_INIT.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        _run(*_APT, "update")
        _run(*_APT, "download", "cloud-init", cwd=folder)
        _run("dpkg-deb", "--extract", next(Path(folder).glob("*.deb")), "unpacked", cwd=folder)
        # As installing it would; otherwise each run would compile it anew.
        _run("/usr/bin/python3", "-m", "compileall", "-q", "unpacked/usr/lib/python3", cwd=folder)
        Path(folder, "unpacked").rename(CLOUD_INIT)


def openstack_lab() -> None:
    settings = WITH_NEUTRON | {"LAB_HOME": str(OPENSTACK_LAB)}
    _run("env", *(f"{name}={value}" for name, value in settings.items()), LABS / "openstack/install")
    (OPENSTACK_LAB / "pycache").mkdir(exist_ok=True)


def kubernetes_lab() -> None:
    _debian("curl", "openssl")
    subprocess.run([LABS / "kubernetes/install"], check=True, stdout=subprocess.DEVNULL)
