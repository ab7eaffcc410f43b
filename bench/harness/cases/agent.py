"""One agent that syncs a Node on the real kube-apiserver: its memory and CPU over time."""

import signal
import time

from ..cluster import running_cluster
from ..context import BenchError, Context, wait_until
from ..fleet import Fleet, new_fleet
from ..network import guest_network
from ..report import Row, duration

REFRESHES = 5000
WARM_UP = 500
SLACK_MIB = 0.125  # malloc grows the heap in steps of this size
IDLE_SECONDS = 30
REFRESHES_AN_HOUR = 12
REFRESHES_AT_REST = 100


def _refresh(fleet: Fleet, times: int, pause: float) -> None:
    """SIGHUP does all that the timer does, and reloads the settings too."""
    for _ in range(times):
        _refresh_once(fleet)
        time.sleep(pause)


def _refresh_once(fleet: Fleet) -> None:
    requests = fleet.mock.requests
    requests.clear()
    fleet.agents[0].process.send_signal(signal.SIGHUP)
    wait_until(lambda: any(each.path.endswith("/meta_data.json") for each in requests), "a refresh", 30, every=0.001)


def _cpu_row(fleet: Fleet) -> Row:
    fleet.record(at_least=3)  # the Events that follow the first patches belong to the start
    start = fleet.agents[0].cpu_seconds()
    idle = fleet.record(at_least=IDLE_SECONDS)
    # Spaced out, since a refresh costs more once it has left the CPU's caches.
    refreshes = fleet.record(lambda: _refresh(fleet, REFRESHES_AN_HOUR, pause=1))
    # A whole start costs more than the renewal of the watch, which it stands for.
    hour = idle.agents_cpu * 3600 / idle.seconds + refreshes.agents_cpu + start * REFRESHES_AN_HOUR
    parts = f"{duration(refreshes.agents_cpu / REFRESHES_AN_HOUR)} a refresh, {duration(start)} a start"
    return Row("Agent syncing a Node: CPU an hour", "", f"{duration(hour)} ({parts})", "under 1 s", hour < 1)


def _memory_row(fleet: Fleet, refreshes: int) -> Row:
    agent = fleet.agents[0]
    _refresh(fleet, WARM_UP, pause=0.002)
    early = agent.memory_mib("RssAnon")
    _refresh(fleet, refreshes, pause=0.002)
    growth, peak = agent.memory_mib("RssAnon") - early, agent.memory_mib("VmHWM")
    return Row(
        "Agent syncing a Node: memory",
        "not run: Azure's node manager requests 50 MiB",
        f"peak {peak:.1f} MiB; {growth * 1024:+.0f} KiB over {refreshes:,} refreshes",
        "12 MiB, not growing",
        peak <= 12 and growth <= SLACK_MIB,
    )


def syncing(context: Context) -> list[Row]:
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, new_fleet(context, cluster, 1) as fleet:
        if fleet.boot([])[1] != 1:
            raise BenchError("the agent did not put its Node right")
        cpu, memory = _cpu_row(fleet), _memory_row(fleet, context.scaled(REFRESHES))
        fleet.resize_all("m1.xlarge")
        _refresh_once(fleet)
        if fleet.count_right(within=30) != 1:
            raise BenchError("after those refreshes the agent no longer follows a resize")
        return [memory, cpu]


def at_rest(context: Context) -> list[Row]:
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, new_fleet(context, cluster, 1) as fleet:
        if fleet.boot([])[1] != 1:
            raise BenchError("the agent did not put its Node right")
        fleet.record(at_least=1)  # the Event that follows the first patches belongs to the start
        writes = fleet.record(lambda: _refresh(fleet, REFRESHES_AT_REST, pause=0.01), at_least=2).writes
        peak = fleet.agents[0].memory_mib("VmHWM")
    case, figure = (
        f"The agent, over {REFRESHES_AT_REST} refreshes that change nothing",
        f"{peak:.1f} MiB, {writes} writes",
    )
    return [Row(case, "", figure, "12 MiB; no write", peak <= 12 and writes == 0)]
