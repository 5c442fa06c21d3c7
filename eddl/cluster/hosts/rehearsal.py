"""`dry_run=true`: the commands of a run, without contact with any host."""

import platform
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.job import mpi_job
from eddl.cluster.hosts.network import Place, Port
from eddl.cluster.hosts.plan import plan_shaping
from eddl.cluster.hosts.ssh import config_for_mpirun, python_on
from eddl.cluster.hosts.survey import FACTS, with_launcher
from eddl.config.net import NetSettings


def rehearse(hosts: Sequence[Host], net: NetSettings, arguments: Sequence[str]) -> Iterator[str]:
    folder, places = str(Path.cwd()), []
    yield "# Check each host. Its answer fills in what stands in <angle brackets> below."
    for host in with_launcher(hosts):
        yield shlex.join(python_on(host, FACTS, folder))
        interface = net.interface or f"<{host.name}-interface>"
        port = Port(interface, f"<{host.name}-address>", net.subnet or "<subnet>")
        places.append(Place(host, port, folder))
    plans = plan_shaping(net, places)
    for place, steps in plans.items():
        yield f"# Shape, on {place.host.name}, as root or with sudo -n."
        yield from (f"{step.program} {line}" for step in steps for line in step.lines)
    yield f"# Run, on {platform.node()}, with this in a temporary ssh config:"
    yield from (f"#   {line}" for line in config_for_mpirun(hosts).splitlines())
    with mpi_job(places, arguments) as (command, _):
        yield shlex.join(command)
    for place, steps in plans.items():
        yield f"# Undo, on {place.host.name}."
        yield from (f"{step.program} {step.undo}" for step in reversed(steps) if step.undo)
