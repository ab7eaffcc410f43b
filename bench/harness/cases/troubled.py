"""What a controller asks of each cloud when a tenth of the Nodes fall silent, and another tenth lose their VMs."""

import time
from contextlib import ExitStack

from .. import many_nodes, many_vms
from ..cloud_apis import API_PORT
from ..cluster import running_cluster
from ..context import Context, sleep_until
from ..many_vms import Cloud
from ..network import guest_network
from ..report import Row

SMALL, LARGE = 500, 5000
# The window holds one regular listing, the whole of `confirm-for`, and the time after it.
WINDOW, CONFIRM_FOR = 40, 15
# A dry run asks the cloud as a real one does. It lets both sizes share their Nodes, and all clouds one window.
FLAGS = ["--dry-run", "--lifecycle=delete", "--min-node-age=0s", "--publish=provider-id"]


def _a_minute(cloud: Cloud, start: float) -> tuple[float, float]:
    """Requests, and the megabytes of their replies."""
    lengths = [length for request, length in cloud.served if start <= request.arrived < start + WINDOW]
    return len(lengths) * 60 / WINDOW, sum(lengths) / 1e6 * 60 / WINDOW


def _row(small: Cloud, large: Cloud, start: float) -> Row:
    (few, little), (many, much) = _a_minute(small, start), _a_minute(large, start)
    return Row(
        f"{large.name}: cloud traffic a minute, with 20% of {len(large.numbers):,} Nodes silent or gone "
        f"(`dry-run`, `refresh` {WINDOW} s, `confirm-for` {CONFIRM_FOR} s)",
        f"{len(small.numbers):,} Nodes: {few:,.0f} requests, {little:.1f} MB",
        f"{many:,.0f} requests ({many / few:.1f}×), {much:.1f} MB ({much / little:.1f}×)",
        "at most 12×",
        many <= 12 * few and much <= 12 * little,
    )


def traffic(context: Context) -> list[Row]:
    small, large = context.scaled(SMALL), context.scaled(LARGE)
    pairs = [(kind(small, API_PORT + 2 * n), kind(large, API_PORT + 2 * n + 1)) for n, kind in enumerate(many_vms.ALL)]
    with guest_network(), running_cluster(context.scratch / "lab") as cluster, ExitStack() as stack:
        controllers = {}
        for few, many in pairs:
            name = type(many).__name__
            sizes = ["small"] * small + ["large"] * (large - small)
            many_nodes.create(cluster, (many_nodes.node(many, n, cloud=name, size=it) for n, it in enumerate(sizes)))
            for cloud, selector in [(few, f"cloud={name},size=small"), (many, f"cloud={name}")]:
                stack.enter_context(cloud.serving())
                own = [f"--node-selector={selector}", f"--refresh={WINDOW}s", f"--confirm-for={CONFIRM_FOR}s"]
                controllers[cloud] = stack.enter_context(many_nodes.controller(context, cluster, cloud, *FLAGS, *own))
        for cloud, controller in controllers.items():
            many_nodes.wait_for_running(controller, len(cloud.numbers))
        starts = []
        for few, many in pairs:
            starts.append(time.monotonic())
            few.deleted.update(range(0, small, 10))
            many.deleted.update(range(0, large, 10))
            many_nodes.silence(cluster, many, range(0, large, 5))
        sleep_until(starts[-1] + WINDOW)
        for cloud, controller in controllers.items():
            many_nodes.wait_for_running(controller, len(cloud.numbers) - len(cloud.deleted))
    return [_row(few, many, start) for (few, many), start in zip(pairs, starts, strict=True)]
