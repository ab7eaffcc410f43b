"""50 and then 500 agents: what they cost the two servers, in peace and in trouble."""

from collections import Counter
from dataclasses import dataclass

from ..cluster import Cluster, running_cluster
from ..context import Context
from ..fleet import Fleet, Traffic, new_fleet
from ..network import guest_network
from ..report import Row, duration
from ..server import at_once, queued

SMALL, LARGE, EXTRAPOLATED = 50, 500, 5000
PERIOD, DEFAULT_PERIOD = 20, 300
WINDOW = 2 * PERIOD
OUTAGE = 5
SLOW_RATE = 50
SLICES = 10
FLAGS = [f"--refresh={PERIOD}s"]


@dataclass(frozen=True)
class Peace:
    size: int
    right: int
    boot: Traffic
    steady: Traffic
    private_mib: float

    def per_agent(self) -> tuple[float, float, float, float]:
        """Requests to boot, requests and CPU seconds a period, and private memory."""
        periods = self.size * self.steady.seconds / PERIOD
        return (
            self.boot.requests / self.size,
            self.steady.requests / periods,
            self.steady.agents_cpu / periods,
            self.private_mib,
        )


def _peace(fleet: Fleet) -> Peace:
    boot, right = fleet.boot(FLAGS)
    fleet.record(at_least=3)  # the Events that follow the last patches
    steady = fleet.record(at_least=WINDOW)
    private = sum(agent.memory_mib("RssAnon") for agent in fleet.agents) / len(fleet.agents)
    return Peace(len(fleet.agents), right, boot, steady, private)


def _cost(peace: Peace) -> str:
    boot, requests, cpu, memory = peace.per_agent()
    a_period = f"{requests:.1f} requests and {duration(cpu)} of CPU a period"
    return f"{boot:.1f} requests to boot; {a_period}; {memory:.1f} MiB private"


def _busiest(steady: Traffic) -> float:
    """The requests in the busiest tenth of a period, as a multiple of the mean."""
    slices = Counter(int((request.arrived - steady.started) / (PERIOD / SLICES)) for request in steady.metadata)
    return max(slices.values()) / (len(steady.metadata) / (SLICES * WINDOW / PERIOD))


def _peace_rows(small: Peace, large: Peace) -> list[Row]:
    growth = max(more / fewer for fewer, more in zip(small.per_agent(), large.per_agent(), strict=True))
    busiest = _busiest(large.steady)
    return [
        Row(
            "Nodes correct after all agents start at once",
            f"{small.right} of {small.size} in {duration(small.boot.seconds)}",
            f"{large.right} of {large.size} in {duration(large.boot.seconds)}",
            "all",
            (small.right, large.right) == (small.size, large.size),
        ),
        Row(
            "Cost of one agent",
            f"among {small.size}: {_cost(small)}",
            f"among {large.size}: {_cost(large)}",
            "linear: none grows over 1.25×",
            growth <= 1.25,
        ),
        Row(
            "Busiest tenth of a period, just after that start",
            "in step, it would be 10× the mean",
            f"{busiest:.2f}× the mean",
            "even: at most 1.5×",
            busiest <= 1.5,
        ),
        Row(
            f"Writes in {WINDOW} s of steady state",
            f"{small.size} agents: {small.steady.writes}",
            f"{large.size} agents: {large.steady.writes}",
            "0",
            small.steady.writes + large.steady.writes == 0,
        ),
    ]


def _split(traffic: Traffic) -> str:
    return f"{len(traffic.metadata):,} + {len(traffic.kubernetes):,}"


def _trouble_row(case: str, calm: Traffic, troubled: Traffic, right: int, size: int) -> Row:
    ratio = troubled.requests / calm.requests
    return Row(
        f"Requests (metadata + Kubernetes) {case}",
        _split(calm),
        f"{_split(troubled)} ({ratio:.2f}×); {right} Nodes correct after {troubled.seconds:.0f} s",
        "at most 2×",
        ratio <= 2 and right == size,
    )


def _trouble_rows(fleet: Fleet, cluster: Cluster, steady: Traffic, slow_rate: int) -> list[Row]:
    def slow_down() -> None:
        fleet.mock.pace = queued(slow_rate)

    rows = []
    for case, trouble in [
        (f"when the mock is down for {OUTAGE} s", lambda: fleet.restart_mock(OUTAGE)),
        (f"when kube-apiserver is killed, and started {OUTAGE} s later", lambda: cluster.restart(OUTAGE)),
        (f"at {slow_rate} replies a second", slow_down),
    ]:
        troubled = fleet.record(trouble, at_least=WINDOW)
        rows.append(_trouble_row(case, steady, troubled, fleet.count_right(within=0), len(fleet.agents)))
    fleet.mock.pace = at_once
    return rows


def _recovery_row(fleet: Fleet) -> Row:
    fleet.resize_all("m1.xlarge")
    resize = fleet.record(lambda: fleet.count_right(within=6 * PERIOD))
    right = fleet.count_right(within=0)
    figure = f"{right} of {len(fleet.agents)} in {duration(resize.seconds)}"
    return Row("Nodes that follow a resize after all that", "", figure, "all", right == len(fleet.agents))


def _extrapolation_row(peace: Peace) -> Row:
    scale = EXTRAPOLATED / peace.size
    a_second = scale * (PERIOD / DEFAULT_PERIOD) / peace.steady.seconds
    return Row(
        f"{EXTRAPOLATED:,} nodes at the default refresh: computed, not run",
        "",
        f"{len(peace.steady.metadata) * a_second:.0f} metadata requests a second; a start of all takes "
        f"{len(peace.boot.metadata) * scale:,.0f} + {len(peace.boot.kubernetes) * scale:,.0f} requests",
    )


def agents(context: Context) -> list[Row]:
    size, slow_rate = context.scaled(LARGE), context.scaled(SLOW_RATE)
    with guest_network(), running_cluster(context.scratch / "lab") as cluster:
        with new_fleet(context, cluster, context.scaled(SMALL)) as fleet:
            small = _peace(fleet)
        with new_fleet(context, cluster, size) as fleet:
            large = _peace(fleet)
            troubles = [*_trouble_rows(fleet, cluster, large.steady, slow_rate), _recovery_row(fleet)]
        with new_fleet(context, cluster, size) as fleet:
            slow_boot, right = fleet.boot(FLAGS, queued(slow_rate))
    slow = _trouble_row(f"to start all at {slow_rate} replies a second", large.boot, slow_boot, right, size)
    return [*_peace_rows(small, large), *troubles, slow, _extrapolation_row(large)]
