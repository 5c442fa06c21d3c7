"""MPICH from 4.1 on, which 32-bit systems have, signs off with its launcher only in C's exit()."""

import os
import subprocess
import sys

from launching import AS_ROOT, HANG_SECONDS, WHEEL

PROGRAM = """
import os, time
from eddl.runtimes.mpi.library import find_launcher, start_mpi

launcher, real_exit = find_launcher(), os._exit
start_mpi(launcher)
from eddl.runtimes.mpi import world

os._exit = lambda code: (time.sleep(launcher.rank), os.write(1, b"left "), real_exit(code))
world.leave(0, together=True)
"""


def test_a_rank_that_exits_last_is_not_killed():
    command = [*WHEEL.mpirun(2), sys.executable, "-c", PROGRAM]
    run = subprocess.run(
        command, env=os.environ | AS_ROOT, capture_output=True, timeout=HANG_SECONDS
    )
    assert (run.returncode, run.stdout) == (0, b"left left "), run.stderr
