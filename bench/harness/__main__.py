"""Measures nodemeta beside its peers, in network namespaces without an uplink, and prints Markdown."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import install, network, report
from .cases import (
    agent,
    api,
    boot,
    certificates,
    controller,
    fleet,
    footprint,
    joining,
    lifecycle,
    nova,
    outages,
    proxmox,
    scale,
    startup,
    troubled,
    vsphere,
)
from .context import BenchError, Context


@dataclass(frozen=True)
class Case:
    measure: Callable[[Context], list[report.Row]]
    needs: tuple[Callable[[], None], ...] = ()


@dataclass(frozen=True)
class Suite:
    beside: str
    cases: dict[str, Case]


SUITES = {
    "peers": Suite(
        "Peers",
        {
            "no-delay": Case(startup.no_delay, (install.peers,)),
            "round-trips": Case(startup.round_trips, (install.peers,)),
            "cloudstack": Case(startup.cloudstack, (install.peers,)),
            "nova": Case(nova.real_nova, (install.peers, install.openstack_lab)),
            "late-start": Case(outages.late_start, (install.peers,)),
            "hang": Case(outages.hang, (install.peers,)),
            "memory": Case(footprint.memory, (install.peers,)),
            "agent": Case(agent.syncing, (install.kubernetes_lab,)),
            "boot": Case(boot.right_node, (install.kubernetes_lab,)),
            "binary": Case(footprint.binary, (install.peers,)),
            "api-requests": Case(api.requests),
        },
    ),
    "fleet": Suite(
        "Baseline",
        {
            "agents": Case(fleet.agents, (install.kubernetes_lab,)),
            "instance-list": Case(api.instance_list),
        },
    ),
    "controller": Suite(
        "Baseline",
        {
            "nodes": Case(controller.nodes, (install.kubernetes_lab,)),
            "serving-certs": Case(certificates.approvals, (install.kubernetes_lab,)),
            "joining": Case(joining.at_start, (install.kubernetes_lab,)),
            "lifting": Case(lifecycle.lifting, (install.kubernetes_lab,)),
            "losses": Case(lifecycle.losses, (install.kubernetes_lab,)),
            "troubled": Case(troubled.traffic, (install.kubernetes_lab,)),
            "agent-at-rest": Case(agent.at_rest, (install.kubernetes_lab,)),
            "proxmox": Case(proxmox.steady_pass, (install.kubernetes_lab,)),
            "vsphere": Case(vsphere.controller_costs, (install.kubernetes_lab,)),
        },
    ),
    "scale": Suite(
        "A tenth of the size",
        {
            "churn": Case(scale.churn),
            "large-list": Case(scale.large_list),
            "routes": Case(scale.routes),
            # Last of all suites, since the kernel is busy removing them afterwards.
            "interfaces": Case(scale.interfaces),
        },
    ),
}


def parse_arguments() -> argparse.Namespace:
    suites = "\n".join(f"  {name}: {' '.join(suite.cases)}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=f"suites and their cases:\n{suites}\n\nexit codes: 0 all targets met; 1 one missed; 2 no figure",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names", nargs="*", default=["peers"], metavar="NAME", help="a suite or a case (default: peers)"
    )
    parser.add_argument(
        "--binary",
        type=Path,
        default=os.environ.get("NODEMETA_BENCH_BINARY"),
        help="the nodemeta to measure (default: $NODEMETA_BENCH_BINARY, else built by packaging/binary)",
    )
    parser.add_argument(
        "--earlier",
        type=Path,
        default=os.environ.get("NODEMETA_BENCH_EARLIER"),
        help="the binary of release 0.2.0, for the rows that compare with it (default: $NODEMETA_BENCH_EARLIER)",
    )
    parser.add_argument("--update-docs", action="store_true", help="rewrite the suites' tables in bench/README.md")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rounds and sizes: rough figures")
    parser.add_argument("--sealed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    known = {*SUITES, *(name for suite in SUITES.values() for name in suite.cases)}
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no such suite or case: {', '.join(unknown)}; see --help")
    if arguments.update_docs and not set(arguments.names) <= set(SUITES):
        parser.error(f"--update-docs takes whole suites: {', '.join(SUITES)}")
    for binary in filter(None, (arguments.binary, arguments.earlier)):
        if not (binary.is_file() and os.access(binary, os.X_OK)):
            parser.error(f"{binary} is not an executable file")
    if os.geteuid() != 0:
        parser.error("run as root: it makes network namespaces and installs packages")
    return arguments


def chosen(suite: str, names: list[str]) -> dict[str, Case]:
    return {name: case for name, case in SUITES[suite].cases.items() if suite in names or name in names}


def prepare_and_seal(arguments: argparse.Namespace) -> None:
    needs = [need for suite in SUITES for case in chosen(suite, arguments.names).values() for need in case.needs]
    for need in dict.fromkeys([install.tools, *needs]):
        need()
    binary = arguments.binary or install.nodemeta()
    network.reexecute_sealed([*sys.argv[1:], "--sealed", f"--binary={binary.resolve()}"])


def run_suite(suite: str, arguments: argparse.Namespace, memory: Path) -> int:
    loads = []
    rows: list[report.Row] = []
    failed = False
    earlier = arguments.earlier and arguments.earlier.resolve()
    for name, case in chosen(suite, arguments.names).items():
        loads.append(report.wait_for_idle())
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=memory) as scratch:
            try:
                rows += case.measure(Context(arguments.binary, Path(scratch), arguments.quick, earlier))
            except (BenchError, subprocess.CalledProcessError) as error:
                print(f"{name}: {error}", file=sys.stderr)
                rows.append(report.Row(name, "", "no figure: it failed", "", met=False))
                failed = True
        print(f"{name}: took {time.monotonic() - started:.0f} s", file=sys.stderr)
    table = report.table(SUITES[suite].beside, rows, report.conditions(statistics.fmean(loads), arguments.quick))
    print(table, end="\n\n", flush=True)
    if failed:
        return 2
    if arguments.update_docs:
        report.update_document(suite, table)
    return int(any(row.met is False for row in rows))


def main() -> int:
    arguments = parse_arguments()
    if not arguments.sealed:
        prepare_and_seal(arguments)
    memory = network.confirm_sealed()
    tempfile.tempdir = str(memory)
    # Process 1 ignores a signal that it does not handle. Its exit ends every other process.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: os._exit(128 + received))
    return max(run_suite(suite, arguments, memory) for suite in SUITES if chosen(suite, arguments.names))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, subprocess.CalledProcessError) as problem:
        print(f"bench/run: {problem}", file=sys.stderr)
        sys.exit(2)
