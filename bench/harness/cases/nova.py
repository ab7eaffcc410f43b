"""The same contenders against real Nova and Neutron, in each state of Nova's cache."""

from dataclasses import dataclass

from .. import contenders
from ..context import Context
from ..measure import median_seconds, run
from ..network import METADATA_ADDRESS
from ..openstack import Nova, on_real_nova
from ..report import Row, duration
from .startup import nova_field

ROUNDS = 21


@dataclass(frozen=True)
class Cache:
    name: str
    seconds: int
    is_filled: bool = False


# 15 s is Nova's default.
CACHES = [Cache("no cache", 0), Cache("cache empty", 15), Cache("cache filled", 15, is_filled=True)]


def _rows(context: Context, nova: Nova, cache: Cache, paths: list[str]) -> list[Row]:
    guest = nova.guest
    fill = contenders.bare_curl(METADATA_ADDRESS, ["/latest/meta-data/instance-type"], [guest.flavor])

    def prepare() -> None:
        """Every run meets the same cache, whoever ran before it."""
        nova.wait_until_idle()
        nova.reset_cache(cache.seconds)
        if cache.is_filled:
            run(fill)

    labels, _, *peers = nova_field(context, guest, paths)
    field = [labels, contenders.nodemeta_until_ready(context, guest), *peers]
    ours, ready, afterburn, script, curl = median_seconds(field, context.scaled(ROUNDS), prepare)
    prepare()
    before = len(nova.paths_asked())
    run(labels)
    requests = len(nova.paths_asked()) - before
    return [
        Row(
            f"Real Nova and Neutron, {cache.name}: `labels`",
            f"Afterburn without roots {duration(afterburn)} ({afterburn / ours:.1f}×); "
            f"script {duration(script)} ({script / ours:.2f}×); bare curl {duration(curl)}",
            f"{duration(ours)} ({ours / curl:.2f} of bare curl's), {requests} requests",
            "at most 2 requests; 1.3× the script; at most 1.15 of bare curl's time",
            0 < requests <= 2 and script >= 1.3 * ours and ours <= 1.15 * curl,
        ),
        Row(
            f"Real Nova and Neutron, {cache.name}: `run` until ready",
            f"script {duration(script)} ({script / ready:.2f}×)",
            duration(ready),
            "no slower than the script",
            ready <= script,
        ),
    ]


def real_nova(context: Context) -> list[Row]:
    with on_real_nova(context.scratch / "lab") as nova:
        run(contenders.nodemeta_on_nova(context, nova.guest))
        paths = nova.paths_asked()
        return [row for cache in CACHES for row in _rows(context, nova, cache, paths)]
