"""Runs contenders, checks their answers, and takes their time and memory."""

import os
import random
import shutil
import signal
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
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


def _spawn(contender: Contender, stdout: IO[bytes], stderr: IO[bytes], **variables: str) -> int:
    environment = CLEAN_ENVIRONMENT | contender.environment | variables
    redirections = [(os.POSIX_SPAWN_DUP2, stdout.fileno(), 1), (os.POSIX_SPAWN_DUP2, stderr.fileno(), 2)]
    return os.posix_spawnp(contender.command[0], contender.command, environment, file_actions=redirections)


def _run_until_ready(contender: Contender, root: Path) -> Run:
    """A first boot, until the agent tells systemd that the kubelet may start."""
    for remembered in ("run", "var"):
        shutil.rmtree(root / remembered, ignore_errors=True)
    (root / "notify").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, tempfile.TemporaryFile() as log:
        systemd.bind(str(root / "notify"))
        systemd.settimeout(60)
        started = time.monotonic()
        pid = _spawn(contender, log, log, NOTIFY_SOCKET=str(root / "notify"))
        ended, flags = started, ""
        try:
            with suppress(TimeoutError, FileNotFoundError):
                while b"READY=1" not in systemd.recv(4096).splitlines():
                    pass
                ended, flags = time.monotonic(), (root / "run/nodemeta/kubelet.env").read_text()
        finally:
            os.kill(pid, signal.SIGKILL)
            _, _, usage = os.wait4(pid, 0)
        if missing := [text for text in contender.answer if text not in flags]:
            raise BenchError(f"{contender.name} did not report ready with {missing}:\n{flags}\n{_text(log)[-2000:]}")
    return Run(started, ended, flags, usage.ru_utime + usage.ru_stime)


def run(contender: Contender) -> Run:
    """One run, from before the spawn to after the exit. A wrong answer gives no figure."""
    if contender.agent_root:
        return _run_until_ready(contender, contender.agent_root)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        started = time.monotonic()
        pid = _spawn(contender, stdout, stderr)
        _, status, usage = os.wait4(pid, 0)
        done = Run(started, time.monotonic(), _text(stdout), usage.ru_utime + usage.ru_stime)
        missing = [text for text in contender.answer if text not in done.output]
        if status != 0 or missing:
            raise BenchError(
                f"{contender.name} exited with {os.waitstatus_to_exitcode(status)} and its answer lacks {missing}:\n"
                f"{done.output[:1000]}\n{_text(stderr)[-2000:]}"
            )
    return done


def median_seconds(contenders: list[Contender], rounds: int, prepare: Callable[[], None] = lambda: None) -> list[float]:
    """After one warm-up, each runs once a round, in a new order, so that all meet the same noise."""
    order = random.Random(0)
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(1 + rounds):
        for index in order.sample(range(len(contenders)), len(contenders)):
            prepare()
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
