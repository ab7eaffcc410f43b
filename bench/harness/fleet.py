"""Many agents, each with a VM and a Node of its own, on one metadata mock and one kube-apiserver."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from .agents import Agent, agent_group
from .cluster import Call, Cluster
from .context import Context, sleep_until
from .guests import NovaGuest, serving
from .server import Pace, Request, Server, at_once

_PORT = 8775


@dataclass(frozen=True)
class Traffic:
    """What the two servers received, and the CPU that it took, while something happened."""

    started: float
    seconds: float
    metadata: list[Request]
    kubernetes: list[Call]
    agents_cpu: float

    @property
    def requests(self) -> int:
        return len(self.metadata) + len(self.kubernetes)

    @property
    def writes(self) -> int:
        return sum(call.writes for call in self.kubernetes)


class Fleet:
    def __init__(self, context: Context, cluster: Cluster, size: int, agents: list[Agent], mocks: ExitStack) -> None:
        self.guests = [
            NovaGuest(str(uuid.UUID(int=n + 1, version=4)), f"node-{n}", f"zone-{n % 3}") for n in range(size)
        ]
        self.agents = agents
        self._context = context
        self._cluster = cluster
        self._mocks = mocks
        self._requests: list[Request] = []
        self._load_documents()
        self.mock = self._start_mock()

    def _load_documents(self) -> None:
        documents: dict[str, str] = {}
        for guest in self.guests:
            documents |= guest.documents(prefix=f"/{guest.name}")
        self._serve = serving(documents)

    def _handle(self, request: Request) -> bytes:
        self._requests.append(request)
        return self._serve(request)

    def _start_mock(self) -> Server:
        return self._mocks.enter_context(Server(self._handle, _PORT, address="127.0.0.1").start())

    def restart_mock(self, down_for: float) -> None:
        self._mocks.close()
        time.sleep(down_for)
        self.mock = self._start_mock()

    def resize_all(self, flavor: str) -> None:
        self.guests = [replace(guest, flavor=flavor) for guest in self.guests]
        self._load_documents()

    def record(self, action: Callable[[], object] = lambda: None, at_least: float = 0) -> Traffic:
        started, first, mark = time.monotonic(), len(self._requests), self._cluster.mark()
        cpu = sum(agent.cpu_seconds() for agent in self.agents)
        action()
        sleep_until(started + at_least)
        cpu = sum(agent.cpu_seconds() for agent in self.agents) - cpu
        return Traffic(
            started, time.monotonic() - started, self._requests[first:], self._cluster.calls_since(mark), cpu
        )

    def count_right(self, within: float) -> int:
        """How many Nodes are right, once all are or the time is up."""
        deadline = time.monotonic() + within
        while (right := self._cluster.count_right(self.guests)) < len(self.guests) and time.monotonic() < deadline:
            time.sleep(1)
        return right

    def boot(self, flags: list[str], pace: Pace = at_once) -> tuple[Traffic, int]:
        """Starts all the agents at once, on new Nodes. Gives the traffic until those are right, and how many are."""
        self.mock.pace = pace
        self._cluster.register(self.guests)
        roots = self._context.scratch / "roots"
        shutil.rmtree(roots, ignore_errors=True)
        launches = [
            (
                guest.root(roots / guest.name),
                [
                    f"--kubeconfig={self._cluster.kubeconfig(guest)}",
                    f"--metadata-url=http://127.0.0.1:{_PORT}/{guest.name}",
                ],
            )
            for guest in self.guests
        ]

        def launch() -> None:
            for root, own in launches:
                self.agents.append(Agent(self._context, root, ["--sync-node", *own, *flags]))
            self.count_right(within=180)

        return self.record(launch), self.count_right(within=0)


@contextmanager
def new_fleet(context: Context, cluster: Cluster, size: int) -> Iterator[Fleet]:
    with ExitStack() as mocks, agent_group() as agents:
        yield Fleet(context, cluster, size, agents, mocks)
