"""The real Nova of tests/lab/openstack, behind Neutron's real metadata proxy."""

import http.client
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from .agents import cpu_seconds
from .context import LABS, BenchError, wait_until
from .guests import NovaGuest
from .install import OPENSTACK_LAB, WITH_NEUTRON
from .network import METADATA_ADDRESS, Cloud, guest_network

_IDLE_SECONDS = 0.04


class Nova:
    def __init__(self, cloud: Cloud, env_file: str) -> None:
        lab = {name: value for name, _, value in (word.partition("=") for word in shlex.split(env_file))}
        self.guest = NovaGuest(uuid=lab["LAB_SERVER1_ID"])
        self._cloud = cloud
        self._cache = urlsplit(lab["LAB_METADATA_CACHE_URL"]).netloc
        self._proxy_log = Path(lab["LAB_DIR"], "haproxy.log")
        self._pids = [int(Path(lab["LAB_DIR"], f"{name}.pid").read_text()) for name in ("nova", "neutron")]

    def wait_until_idle(self) -> None:
        """A request is served even if its sender has gone, and must not delay the next contender."""

        def is_idle() -> bool:
            before = sum(map(cpu_seconds, self._pids))
            time.sleep(_IDLE_SECONDS)
            return sum(map(cpu_seconds, self._pids)) - before < _IDLE_SECONDS / 20

        wait_until(is_idle, "Nova and Neutron to be idle", limit=60, every=0)

    def reset_cache(self, seconds: int) -> None:
        """Empties the metadata cache, which from now on keeps an entry that long."""
        with self._cloud.entered(), closing(http.client.HTTPConnection(self._cache, timeout=60)) as connection:
            connection.request("PUT", "/", str(seconds))
            if (status := connection.getresponse().status) != 204:
                raise BenchError(f"the lab answered {status} when asked to reset Nova's cache")

    def paths_asked(self) -> list[str]:
        """Of every request that has reached the proxy."""
        time.sleep(0.5)  # haproxy logs a request after its answer
        self.wait_until_idle()
        return re.findall(r'"GET (\S+) HTTP/', self._proxy_log.read_text())


@contextmanager
def on_real_nova(home: Path) -> Iterator[Nova]:
    """Enters the network of the lab's first server. The lab runs at the far end of its link."""
    # Only the packages are shared with the tests, so that a lab of theirs is not stopped.
    home.mkdir()
    for name in ("packages", "pycache"):
        (home / name).symlink_to(OPENSTACK_LAB / name)
    environment = os.environ | WITH_NEUTRON | {"LAB_HOME": str(home)}
    with guest_network() as cloud:
        cloud.add_address(METADATA_ADDRESS)
        with cloud.entered():
            env_file = subprocess.check_output([LABS / "openstack/up"], env=environment, text=True)
        try:
            yield Nova(cloud, env_file)
        finally:
            subprocess.run([LABS / "openstack/down"], env=environment, check=True)
