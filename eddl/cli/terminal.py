"""Whether output reaches a terminal, and what a rank can learn from the user's own mpirun."""

import os
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun", "prte")
HOSTFILE_OPTIONS = ("-hostfile", "--hostfile", "-machinefile", "--machinefile")


def terminal_columns(descriptor: int = 1) -> int | None:
    if not os.isatty(descriptor) or os.environ.get("TERM") == "dumb":
        return None
    return os.get_terminal_size(descriptor).columns or 80


def launcher_columns() -> int | None:
    """A rank's own output is a pipe or a pseudo-terminal, wherever mpirun's goes. So look there."""
    with suppress(psutil.Error, OSError):
        if sys.platform != "linux" or not (mpirun := _mpirun()):
            return None
        output = os.path.realpath(f"/proc/{mpirun.pid}/fd/1")
        if not output.startswith(("/dev/pts/", "/dev/tty")):
            return None
        descriptor = os.open(output, os.O_WRONLY | os.O_NOCTTY)
        try:
            return terminal_columns(descriptor)
        finally:
            os.close(descriptor)
    return None


def launcher_hostfile() -> Path | None:
    with suppress(psutil.Error):
        if mpirun := _mpirun():
            for option, value in pairwise(mpirun.cmdline()):
                if option in HOSTFILE_OPTIONS:
                    return Path(mpirun.cwd(), value)
    return None


def _mpirun() -> psutil.Process | None:
    """The mpirun that started this rank, if it runs on this host."""
    parents = psutil.Process().parents()
    return next((each for each in parents if each.name().split(".")[0] in LAUNCHERS), None)
