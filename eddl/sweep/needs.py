"""Find what would stop a point, before any has run."""

import shutil
import sys
from functools import cache

from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.testbed.nodes import MOST_NODES, PACKAGES, find_program
from eddl.errors import BadInput, EddlError, require
from eddl.sweep.point import Point


def require_runnable(point: Point) -> None:
    config = point.config
    needed = dict(point.procedure.programs(point))
    if config.cluster.name == "testbed":
        require(sys.platform == "linux", "cluster=testbed needs Linux. Use cluster=sim.")
        require(
            config.workers < MOST_NODES,
            f"cluster=testbed holds up to {MOST_NODES - 1} workers. Use cluster=sim for more.",
        )
        for program in PACKAGES:
            find_program(program)
    if config.cluster.name == "hosts":
        needed["ssh"] = "openssh-client"
    if absent := [program for program in needed if not shutil.which(program)]:
        packages = " ".join(needed[program] for program in absent)
        raise BadInput(
            f"The part {point.part} needs {' and '.join(absent)}, which the PATH lacks. "
            f"On Debian: sudo apt install {packages}"
        )
    if point.clock == "wall":
        _require_mpirun()


@cache
def _require_mpirun() -> None:
    try:
        find_mpirun()
    except EddlError as error:
        raise BadInput(str(error)) from error
