"""A metadata service that starts late, hangs or crawls. Each trial has a network of its own."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import contenders
from ..contenders import Contender
from ..context import BenchError, Context, sleep_until
from ..guests import NovaGuest, on_openstack, serving
from ..measure import run
from ..network import METADATA_ADDRESS, guest_network
from ..report import Row, duration
from ..server import Pace, Server, after, first_connection_hangs
from .startup import listed

START_TIMES = 18
SLOW_REPLY = 8


def _field(context: Context) -> list[Contender]:
    guest = NovaGuest()
    # A root of its own, or the state that an earlier run has saved would answer.
    root = guest.root(Path(tempfile.mkdtemp(dir=context.scratch)))
    return [
        contenders.nodemeta_labels(context, root, guest.labels),
        contenders.afterburn(guest),
        contenders.script(guest, retries=True),
    ]


def _lag(contender: Contender, lateness: float, dropped: bool) -> float:
    """The time from the service's start to the contender's exit."""
    with guest_network() as cloud:
        with cloud.entered():
            server = Server(serving(NovaGuest().documents()))
        with server, ThreadPoolExecutor(1) as pool:
            if dropped:
                server.start()
            else:
                cloud.add_address(METADATA_ADDRESS)
            running = pool.submit(run, contender)
            time.sleep(lateness)
            opened = time.monotonic()
            if dropped:
                cloud.add_address(METADATA_ADDRESS)
            else:
                server.start()
            lag = running.result().ended - opened
    if lag < 0:
        raise BenchError(f"{contender.name} had its answer before the service started")
    return lag


def _spread(lags: list[float]) -> str:
    return f"{duration(max(lags))} ({duration(statistics.median(lags))})"


def late_start(context: Context) -> list[Row]:
    field = _field(context)
    # From 1 to 20 s, in steps that fall on no retry period.
    count = context.scaled(START_TIMES)
    starts = [1 + 19 * step / (count - 1) for step in range(count)]
    trials = [(late, dropped, each) for late in starts for dropped in (False, True) for each in _field(context)]
    lags: dict[tuple[bool, str], list[float]] = {}
    with ThreadPoolExecutor(len(trials)) as pool:
        # Staggered, so that one trial's start-up does not become another's lag.
        start, futures = time.monotonic(), []
        for number, (lateness, dropped, contender) in enumerate(trials):
            sleep_until(start + number * 0.15)
            futures.append((dropped, contender.name, pool.submit(_lag, contender, lateness, dropped)))
        for dropped, name, future in futures:
            lags.setdefault((dropped, name), []).append(future.result())
    rows = []
    for dropped, how, limit in [(False, "connections refused", 0.3), (True, "packets dropped", 1.5)]:
        ours, *theirs = (lags[dropped, contender.name] for contender in field)
        rows.append(
            Row(
                f"Service starts 1 to 20 s late, {how}: worst lag (median)",
                listed(field[1:], [_spread(each) for each in theirs]),
                _spread(ours),
                f"at most {limit} s",
                max(ours) <= limit,
            )
        )
    return rows


def _seconds(contender: Contender, pace: Pace) -> float:
    with on_openstack(pace):
        return run(contender).seconds


def hang(context: Context) -> list[Row]:
    field = _field(context)
    with ThreadPoolExecutor(len(field) + 1) as pool:
        slow = pool.submit(_seconds, field[0], after(SLOW_REPLY))
        ours, *theirs = pool.map(_seconds, field, [first_connection_hangs] * len(field))
    return [
        Row(
            "First connection hangs",
            listed(field[1:], [duration(seconds) for seconds in theirs]),
            f"{duration(ours)}; at {SLOW_REPLY} s a reply, correct after {duration(slow.result())}",
            f"at most 3 s, and {SLOW_REPLY} s a reply still works",
            ours <= 3,
        )
    ]
