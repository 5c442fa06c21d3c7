"""Run a command, or an MPI job, in a testbed that lasts as long as it does."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.supervise import supervise
from eddl.cluster.testbed import isolate
from eddl.cluster.testbed.iproute import PACKAGES, find_program
from eddl.cluster.testbed.job import TCP_ONLY
from eddl.cluster.testbed.nodes import MOST_NODES
from eddl.config import Config
from eddl.config.net import NetSettings
from eddl.data import DataSettings
from eddl.errors import EddlError, require

STARTS = 3  # now and then MPI's daemons fail to find each other
PYTHON = (sys.executable, "-P")


def run_in_testbed(
    net: NetSettings,
    nodes: int,
    command: Sequence[str],
    environment: Mapping[str, str] = os.environ,
) -> int:
    """The command starts in the switch's namespace, and reaches the nodes through `in_node`."""
    require(sys.platform == "linux", "cluster=testbed needs Linux. Use cluster=sim.")
    require(
        nodes <= MOST_NODES,
        f"cluster=testbed holds up to {MOST_NODES - 1} workers. Use cluster=sim for more.",
    )
    for program in PACKAGES:
        find_program(program)
    build = [*PYTHON, "-m", f"{__package__}.build", str(nodes), json.dumps(asdict(net))]
    return supervise([*PYTHON, isolate.__file__, *build, *command], environment)


def launch(
    config: Config, python_arguments: list[str], under: Sequence[str] = (), spare_nodes: int = 0
) -> int:
    """The command `under` gets the job's command as its arguments. Spare nodes hold no rank."""
    mpirun, nodes = find_mpirun(), config.schedule().last_rank + 1
    _download(config.data)
    settings = (json.dumps(asdict(each)) for each in (config, mpirun))
    command = [*under, *PYTHON, "-m", f"{__package__}.start", *settings, *python_arguments]
    environment = {**mpirun.environment(), **TCP_ONLY}
    for _ in range(STARTS):
        code = run_in_testbed(config.net, nodes + spare_nodes, command, environment)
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
