"""Start a run's ranks."""

import sys

from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.supervise import supervise
from eddl.config import Config
from eddl.errors import EddlError


def launch(config: Config, python_arguments: list[str]) -> int:
    """Run Python with these arguments on every rank, and return the run's exit code."""
    mpirun = find_mpirun()
    command = [*mpirun.command(config.workers + 1), sys.executable, "-P", *python_arguments]
    code = supervise(command, mpirun.environment())
    if code not in (0, 1, 2):
        raise EddlError(
            f"A rank was killed or crashed (mpirun ended with status {code}). If training had "
            "begun, resume=true continues from the last checkpoint."
        )
    return code
