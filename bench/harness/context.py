"""What every case is given, and how a case fails."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SAMPLES = REPOSITORY / "tests/samples"
LABS = REPOSITORY / "tests/lab"
CACHE = Path(os.environ.get("NODEMETA_BENCH_CACHE", "/var/tmp/nodemeta-bench")).resolve()

# Measured programs see nothing else, so no proxy, credential or trust store leaks in.
CLEAN_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8"}


class BenchError(Exception):
    """No figure can be given: a wrong answer, or something missing."""


@dataclass(frozen=True)
class Context:
    nodemeta: Path
    scratch: Path
    quick: bool
    earlier: Path | None  # the release to compare with

    def scaled(self, in_full: int) -> int:
        return max(2, in_full // 10) if self.quick else in_full


def wait_until(condition: Callable[[], bool], what: str, limit: float, every: float = 0.05) -> None:
    deadline = time.monotonic() + limit
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {limit:.0f} s for {what}")
        time.sleep(every)


def sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))


def write_files(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
