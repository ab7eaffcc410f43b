"""Rows of figures, as Markdown and in bench/README.md."""

import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from .context import REPOSITORY, BenchError

DOCUMENT = REPOSITORY / "bench/README.md"
LOADED = 0.15


@dataclass(frozen=True)
class Row:
    case: str
    beside: str  # the peers' figures, or a baseline of our own
    nodemeta: str
    target: str = "none"
    met: bool | None = None


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def _machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    cpu = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {cpu}, {memory:.0f} GiB, Linux {kernel}, {system}"


def _cpu_ticks() -> tuple[int, int]:
    """Idle and all."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


def _others_load() -> float:
    """The share of the CPU that is in use while we sleep."""
    idle_before, all_before = _cpu_ticks()
    time.sleep(0.5)
    idle, every = _cpu_ticks()
    return 1 - (idle - idle_before) / (every - all_before)


def wait_for_idle() -> float:
    """Gives the kernel time to remove the interfaces of the case before, and returns the load that remains."""
    deadline = time.monotonic() + 10
    while (load := _others_load()) > LOADED and time.monotonic() < deadline:
        pass
    return load


def conditions(load: float, quick: bool) -> str:
    state = "**Taken on a loaded machine**" if load > LOADED else "Taken on an idle machine"
    rough = " **Rough:** `--quick` has a tenth of the rounds and sizes." if quick else ""
    return f"{state} (others used {load:.0%} of the CPU between cases): {_machine()}.{rough}"


def table(beside: str, rows: list[Row], caption: str) -> str:
    verdicts = {True: "met", False: "**missed**", None: ""}
    lines = [f"| Case | {beside} | nodemeta | Target | Result |", "|---|---|---|---|---|"]
    lines += [f"| {row.case} | {row.beside} | {row.nodemeta} | {row.target} | {verdicts[row.met]} |" for row in rows]
    return "\n".join([*lines, "", caption])


def update_document(suite: str, text: str) -> None:
    start, end = f"<!-- bench/run {suite} -->\n", "\n<!-- end -->"
    before, found_start, rest = DOCUMENT.read_text().partition(start)
    _, found_end, remainder = rest.partition(end)
    if not (found_start and found_end):
        raise BenchError(f"{DOCUMENT} lacks the lines {start.strip()} and {end.strip()} around its table")
    DOCUMENT.write_text(before + start + text + end + remainder)
