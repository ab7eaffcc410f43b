"""Memory for one run, and the size of the binary."""

import re
import subprocess
from pathlib import Path

from .. import contenders
from ..context import Context
from ..guests import NovaGuest, on_openstack
from ..measure import peak_mib
from ..report import Row


def memory(context: Context) -> list[Row]:
    guest = NovaGuest()
    with on_openstack():
        ours = peak_mib(contenders.nodemeta_on_nova(context, guest), context.scaled(15))
        theirs = peak_mib(contenders.afterburn(guest), context.scaled(15))
    figure = f"{ours:.1f} MiB ({ours / theirs:.2f} of Afterburn's)"
    target = "at most 0.7 of Afterburn's"
    return [Row("Peak memory, one run", f"Afterburn {theirs:.1f} MiB", figure, target, ours <= 0.7 * theirs)]


def _libraries(binary: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+?)\.so", subprocess.check_output(["readelf", "-d", binary], text=True))


def _describe(binary: Path) -> str:
    libraries = _libraries(binary)
    linking = f"plus {', '.join(name for name in libraries if name.startswith('lib'))}" if libraries else "static"
    return f"{binary.stat().st_size / 1e6:.1f} MB, {linking}"


def binary(context: Context) -> list[Row]:
    stripped = context.scratch / "afterburn"
    subprocess.run(["strip", "-o", stripped, contenders.AFTERBURN], check=True)
    small = context.nodemeta.stat().st_size <= 15e6 and not _libraries(context.nodemeta)
    theirs = f"Afterburn, stripped, {_describe(stripped)}"
    return [Row("Binary", theirs, _describe(context.nodemeta), "15 MB, static", small)]
