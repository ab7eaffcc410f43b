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


def _row(context: Context, nova: Nova, cache: Cache, paths: list[str]) -> Row:
    guest = nova.guest
    fill = contenders.bare_curl(METADATA_ADDRESS, ["/latest/meta-data/instance-type"], [guest.flavor])

    def prepare() -> None:
        """Every run meets the same cache, whoever ran before it."""
        nova.wait_until_idle()
        nova.reset_cache(cache.seconds)
        if cache.is_filled:
            run(fill)

    labels, _, *peers = nova_field(context, guest, paths)
    ours, afterburn, script, curl = median_seconds([labels, *peers], context.scaled(ROUNDS), prepare)
    prepare()
    before = len(nova.paths_asked())
    run(labels)
    requests = len(nova.paths_asked()) - before
    return Row(
        f"Real Nova and Neutron, {cache.name}: `labels`",
        f"Afterburn without roots {duration(afterburn)} ({afterburn / ours:.1f}×); "
        f"script {duration(script)} ({script / ours:.2f}×); bare curl {duration(curl)}",
        f"{duration(ours)} ({ours / curl:.2f} of bare curl's), {requests} requests",
        "at most 2 requests; at most 1.15 of bare curl's time",
        0 < requests <= 2 and ours <= 1.15 * curl,
    )


def real_nova(context: Context) -> list[Row]:
    with on_real_nova(context.scratch / "lab") as nova:
        run(contenders.nodemeta_on_nova(context, nova.guest))
        paths = nova.paths_asked()
        return [_row(context, nova, cache, paths) for cache in CACHES]
