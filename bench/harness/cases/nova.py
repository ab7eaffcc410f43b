"""The same contenders against the real Nova of tests/lab/openstack."""

import os
import shlex
import subprocess
from urllib.parse import urlsplit

from ..context import LABS, Context
from ..guests import NovaGuest
from ..install import OPENSTACK_LAB
from ..measure import median_seconds
from ..network import METADATA_ADDRESS, guest_network
from ..report import Row, duration
from .startup import listed, nova_field, nova_paths


def _variables(env_file: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in shlex.split(env_file))}


def _redirect_metadata_address(url: str) -> None:
    """Does the work of Neutron's proxy in the kernel, at no cost to any contender."""
    rules = f"""table ip bench {{ chain output {{
        type nat hook output priority 0
        ip daddr {METADATA_ADDRESS} tcp dport 80 redirect to :{urlsplit(url).port}
    }}; }}"""
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


def real_nova(context: Context) -> list[Row]:
    paths = nova_paths(context)
    # Only the packages are shared with the tests, so that a lab of theirs is not stopped.
    home = context.scratch / "lab"
    home.mkdir()
    for name in ("packages", "pycache"):
        (home / name).symlink_to(OPENSTACK_LAB / name)
    environment = os.environ | {"LAB_HOME": str(home)}
    with guest_network():
        lab = _variables(subprocess.check_output([LABS / "openstack/up"], env=environment, text=True))
        try:
            _redirect_metadata_address(lab["LAB_SERVER1_METADATA_URL"])
            field = nova_field(context, NovaGuest(uuid=lab["LAB_SERVER1_ID"]), paths)
            ours, *theirs = median_seconds(field, context.scaled(11))
        finally:
            subprocess.run([LABS / "openstack/down"], env=environment, check=True)
    figures = listed(field[1:], [duration(seconds) for seconds in theirs])
    return [Row("Real Nova, one process and no cache", figures, duration(ours))]
