"""Run a command, or an MPI job, in a testbed that lasts as long as it does."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from eddl.cluster.job import run_to_end
from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.processes import PYTHON, calling
from eddl.cluster.shaping import Refused
from eddl.cluster.testbed import isolate
from eddl.cluster.testbed.links import SYSCTLS, wire
from eddl.cluster.testbed.nodes import INTERFACE, MOST_NODES, PACKAGES, create_nodes, find_program
from eddl.config import Config
from eddl.config.net import NetSettings
from eddl.data import DataSettings
from eddl.errors import BadInput, EddlError, require
from eddl.runtimes.signals import interrupt_on_stop

STARTS = 3  # now and then MPI's daemons fail to find each other
# Shared memory would bypass the links. These are for MPICH, over UCX or libfabric.
TCP_ONLY = {
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": INTERFACE,
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": INTERFACE,
}


def run_in_testbed(
    net: NetSettings,
    nodes: int,
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    needs_netem: bool = True,
) -> int:
    """The command starts in the switch's namespace, and reaches the nodes through `in_node`.

    Without `needs_netem`, it starts even if the kernel cannot apply the latency.
    """
    require_buildable(nodes)
    build = calling(_build_then_become, str(nodes), json.dumps([asdict(net), needs_netem]))
    return run_to_end([*PYTHON, isolate.__file__, *build, *command], environment or os.environ)


def require_buildable(nodes: int) -> None:
    require(sys.platform == "linux", "cluster=testbed needs Linux. Use cluster=sim.")
    require(
        nodes <= MOST_NODES,
        f"cluster=testbed holds up to {MOST_NODES - 1} workers. Use cluster=sim for more.",
    )
    for program in PACKAGES:
        find_program(program)


def launch(
    config: Config, python_arguments: list[str], under: Sequence[str] = (), spare_nodes: int = 0
) -> int:
    """The command `under` gets the job's command as its arguments. Spare nodes hold no rank."""
    from eddl.cluster.testbed.backend import supervise  # more than building a testbed needs

    mpirun, nodes = find_mpirun(), config.schedule().last_rank + 1
    _download(config.data)
    settings = (json.dumps(asdict(each)) for each in (config, mpirun))
    command = [*under, *calling(supervise, *settings, *python_arguments)]
    environment, net = {**mpirun.environment(), **TCP_ONLY}, config.net.slowed(config.time_scale)
    for _ in range(STARTS):
        code = run_in_testbed(net, nodes + spare_nodes, command, environment, needs_netem=False)
        if code != os.EX_TEMPFAIL:
            return code
    raise EddlError(
        f"{mpirun.path} started no rank in the testbed, in {STARTS} tries. See its messages "
        "above, check that cluster=local works, or use cluster=sim."
    )


def _download(data: DataSettings) -> None:
    """The nodes have no uplink, so rank 0 must find a named set in the cache."""
    from eddl.data.download import NAMED_SETS

    if data.path is None and data.name in NAMED_SETS:
        NAMED_SETS[data.name].download(data.name)


def _build_then_become(nodes: str, links: str, *command: str) -> None:
    """Inside fresh namespaces: build the network, and then become the command."""
    interrupt_on_stop()
    try:
        create_nodes(int(nodes), SYSCTLS)
        net, needs_netem = json.loads(links)
        wire(NetSettings(**net), int(nodes), needs_netem)
    except (Refused, OSError) as error:
        raise BadInput(
            f"The testbed cannot be built here: {error}. It needs the kernel modules bridge, "
            "veth, ifb, sch_htb, sch_ingress, cls_u32 and act_mirred. Load them with "
            "'sudo modprobe -a', run with sudo, or use cluster=sim."
        ) from error
    require(shutil.which(command[0]), f"The testbed cannot find the program {command[0]}.")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would too
    os.execvp(command[0], command)
