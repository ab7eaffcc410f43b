"""Runs contenders, checks their answers, and takes their time and memory."""

import os
import random
import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from typing import IO

from .contenders import Contender
from .context import CLEAN_ENVIRONMENT, BenchError


@dataclass(frozen=True)
class Run:
    started: float
    ended: float
    output: str
    cpu_seconds: float

    @property
    def seconds(self) -> float:
        return self.ended - self.started


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def run(contender: Contender) -> Run:
    """One run, from before the spawn to after the exit. A wrong answer gives no figure."""
    environment = CLEAN_ENVIRONMENT | contender.environment
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        redirections = [(os.POSIX_SPAWN_DUP2, stdout.fileno(), 1), (os.POSIX_SPAWN_DUP2, stderr.fileno(), 2)]
        started = time.monotonic()
        pid = os.posix_spawnp(contender.command[0], contender.command, environment, file_actions=redirections)
        _, status, usage = os.wait4(pid, 0)
        done = Run(started, time.monotonic(), _text(stdout), usage.ru_utime + usage.ru_stime)
        missing = [text for text in contender.answer if text not in done.output]
        if status != 0 or missing:
            raise BenchError(
                f"{contender.name} exited with {os.waitstatus_to_exitcode(status)} and its answer lacks {missing}:\n"
                f"{done.output[:1000]}\n{_text(stderr)[-2000:]}"
            )
    return done


def median_seconds(contenders: list[Contender], rounds: int) -> list[float]:
    """After one warm-up, each runs once a round, in a new order, so that all meet the same noise."""
    order = random.Random(0)
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(1 + rounds):
        for index in order.sample(range(len(contenders)), len(contenders)):
            times[index].append(run(contenders[index]).seconds)
    return [statistics.median(each[1:]) for each in times]


def median_cpu_seconds(contender: Contender, rounds: int) -> float:
    return statistics.median(run(contender).cpu_seconds for _ in range(rounds))


def run_with_peak_mib(contender: Contender) -> tuple[Run, float]:
    """One run, and its peak resident memory.

    Linux reports the larger of a process's peaks before and after exec. A child of Python would
    show Python's; a child of GNU time, which is smaller than any contender, shows its own.
    """
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "--format=%M", f"--output={report.name}", *contender.command]
        return run(replace(contender, command=timed)), int(report.read()) / 1024


def peak_mib(contender: Contender, rounds: int) -> float:
    return statistics.median(run_with_peak_mib(contender)[1] for _ in range(rounds))
