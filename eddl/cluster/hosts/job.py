"""One MPI job across checked hosts."""

import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from eddl.cluster.hosts.command import mpirun_command, mpirun_variables
from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.ssh import config_for_mpirun
from eddl.cluster.mpirun import find_mpirun
from eddl.errors import require


@contextmanager
def mpi_job(
    places: Sequence[Place], python_arguments: Sequence[str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The command and its environment, which hold for as long as the block lasts."""
    mpirun = find_mpirun()
    with tempfile.NamedTemporaryFile("w", prefix="eddl-ssh-") as ssh_config:
        for path in (mpirun.path, ssh_config.name):
            require(
                shlex.quote(path) == path,
                f"mpirun hands {Path(path).parent} to a shell unquoted. Use a folder with only "
                "ASCII letters, digits and ._- in its path.",
            )
        ssh_config.write(config_for_mpirun([place.host for place in places]))
        ssh_config.flush()
        program = [sys.executable, "-P", *python_arguments]
        yield (
            mpirun_command(mpirun, places, program, ssh_config.name),
            mpirun.environment() | mpirun_variables(mpirun, ssh_config.name),
        )
