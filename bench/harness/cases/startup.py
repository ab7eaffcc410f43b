"""The time to the labels, when all is well."""

from .. import contenders
from ..contenders import Contender
from ..context import Context
from ..guests import CLOUDSTACK_ID, TYPE_LABEL, ZONE_LABEL, NovaGuest, cloudstack_root, on_cloudstack, on_openstack
from ..measure import median_seconds, run
from ..network import METADATA_ADDRESS, ROUTER_ADDRESS
from ..report import Row, duration
from ..server import Server, after

ROUND_TRIP = 0.1


def _paths_asked(nodemeta: Contender, server: Server) -> list[str]:
    before = len(server.requests)
    run(nodemeta)
    return [request.target for request in server.requests[before:]]


def _nova_paths(nodemeta: Contender) -> list[str]:
    """What it asks of Nova's metadata service, for bare curl to ask the same."""
    with on_openstack(after(ROUND_TRIP)) as server:
        return _paths_asked(nodemeta, server)


def nova_field(context: Context, guest: NovaGuest, paths: list[str]) -> list[Contender]:
    return [
        contenders.nodemeta_on_nova(context, guest),
        contenders.afterburn(guest),
        contenders.afterburn_without_roots(context, guest),
        contenders.script(guest),
        contenders.bare_curl(METADATA_ADDRESS, paths, [guest.uuid, guest.zone, guest.flavor]),
    ]


def listed(field: list[Contender], figures: list[str]) -> str:
    return "; ".join(f"{contender.name} {figure}" for contender, figure in zip(field, figures, strict=True))


def no_delay(context: Context) -> list[Row]:
    guest = NovaGuest()
    field = nova_field(context, guest, _nova_paths(contenders.nodemeta_on_nova(context, guest)))
    with on_openstack() as server:
        show, ours, *theirs = median_seconds([contenders.nodemeta_show(context, guest), *field], context.scaled(100))
        mock = server.cpu_seconds() / len(server.requests)
    afterburn, without_roots, *_ = (seconds / ours for seconds in theirs)
    return [
        Row(
            f"Metadata service, no delay (the mock takes {mock * 1000:.2f} ms a request)",
            listed(field[1:], [f"{duration(seconds)} ({seconds / ours:.1f}×)" for seconds in theirs]),
            f"{duration(ours)}; `show` {duration(show)}",
            "10× Afterburn; 1.5× without roots",
            afterburn >= 10 and without_roots >= 1.5,
        )
    ]


def round_trips(context: Context) -> list[Row]:
    guest = NovaGuest()
    show = contenders.nodemeta_show(context, guest)
    paths, all_paths = _nova_paths(contenders.nodemeta_on_nova(context, guest)), _nova_paths(show)
    field = nova_field(context, guest, paths)
    with on_openstack(after(ROUND_TRIP)):
        times = median_seconds([show, contenders.nodemeta_until_ready(context, guest), *field], context.scaled(9))
    shown, ready, ours, *theirs = (seconds / ROUND_TRIP for seconds in times)

    def row(command: str, beside: str, trips: float, requests: int, limit: int) -> Row:
        return Row(
            f"100 ms a reply, OpenStack: `{command}`",
            beside,
            f"{trips:.2f} round trips, {requests} requests",
            f"at most 1.1 round trips and {limit} requests",
            trips <= 1.1 and requests <= limit,
        )

    return [
        row("labels", listed(field[1:], [f"{trips:.2f} round trips" for trips in theirs]), ours, len(paths), 2),
        row("show", "", shown, len(all_paths), 5),
        Row(
            "100 ms a reply, OpenStack: `run` until ready",
            "",
            f"{ready:.2f} round trips",
            "at most 1.1 round trips",
            ready <= 1.1,
        ),
    ]


def cloudstack(context: Context) -> list[Row]:
    labels = {"nodemeta/cloud": "cloudstack", ZONE_LABEL: "Zone-A", TYPE_LABEL: "2-vCPU-4-GB-RAM"}
    nodemeta = contenders.nodemeta_labels(context, cloudstack_root(context.scratch / "root"), labels)
    with on_cloudstack(after(ROUND_TRIP)) as server:
        paths = _paths_asked(nodemeta, server)
        curl = contenders.bare_curl(ROUTER_ADDRESS, paths, [CLOUDSTACK_ID, "Zone A"])
        ours, theirs = (seconds / ROUND_TRIP for seconds in median_seconds([nodemeta, curl], context.scaled(9)))
    return [
        Row(
            "100 ms a reply, CloudStack with a lease",
            f"{curl.name} {theirs:.2f} round trips",
            f"{ours:.2f} round trips, {len(paths)} requests",
            "at most 1.1 round trips",
            ours <= 1.1,
        )
    ]
