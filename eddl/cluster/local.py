"""`cluster=local`: every rank on this machine, unshaped."""

import sys

from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.supervise import supervise
from eddl.config import Config


def launch(config: Config, python_arguments: list[str]) -> int:
    mpirun = find_mpirun()
    command = [*mpirun.command(config.workers + 1), sys.executable, "-P", *python_arguments]
    return supervise(command, mpirun.environment())
