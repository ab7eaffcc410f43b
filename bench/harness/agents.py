"""Running `nodemeta run` processes, and what they use."""

import http.client
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .context import CLEAN_ENVIRONMENT, BenchError, Context


def cpu_seconds(pid: int) -> float:
    """User and system time of all the threads of a process, past ones too."""
    return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid(3) computes


class Agent:
    def __init__(
        self, context: Context, root: Path, flags: list[str], metrics_port: int | None = None, command: str = "run"
    ) -> None:
        self._log = root / "agent.log"
        self._metrics_port = metrics_port
        listen = [f"--listen=127.0.0.1:{metrics_port}"] if metrics_port else []
        words = [str(context.nodemeta), command, f"--root={root}", *listen, *flags]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(words, env=CLEAN_ENVIRONMENT, stdout=log, stderr=log)

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise BenchError(f"an agent exited with {self.process.returncode}:\n{self._log.read_text()[-2000:]}")

    def cpu_seconds(self) -> float:
        self.check_alive()
        return cpu_seconds(self.process.pid)

    def memory_mib(self, name: str) -> float:
        """A line of /proc/PID/status, such as VmRSS."""
        self.check_alive()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"^{name}:\s*(\d+) kB", status, re.MULTILINE)[0]) / 1024

    def _page(self, path: str) -> str:
        self.check_alive()
        with closing(http.client.HTTPConnection("127.0.0.1", self._metrics_port, timeout=10)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"{path} answered {response.status}")
            return response.read().decode()

    def seconds_to_answer(self, path: str) -> float:
        started = time.monotonic()
        self._page(path)
        return time.monotonic() - started

    def refreshes(self) -> int:
        """Discoveries that have ended, the first included, by the agent's own metrics."""
        return self.metric("nodemeta_refreshes_total")

    def metric(self, prefix: str) -> int:
        """The sum of the series that start so."""
        text = ""
        with suppress(ConnectionRefusedError):
            text = self._page("/metrics")
        return sum(int(count) for count in re.findall(rf"^{re.escape(prefix)}\S* (\d+)$", text, re.MULTILINE))


@contextmanager
def agent_group() -> Iterator[list[Agent]]:
    """A list whose agents are stopped on leaving."""
    agents: list[Agent] = []
    try:
        yield agents
    finally:
        for agent in agents:
            agent.process.kill()
        for agent in agents:
            agent.process.wait()
