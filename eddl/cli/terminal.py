"""Whether output reaches a terminal."""

import os
import sys
from contextlib import suppress

LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun", "prte")


def terminal_columns(descriptor: int = 1) -> int | None:
    if not os.isatty(descriptor) or os.environ.get("TERM") == "dumb":
        return None
    return os.get_terminal_size(descriptor).columns or 80


def launcher_columns() -> int | None:
    """A rank's own output is a pipe or a pseudo-terminal, wherever mpirun's goes. So look there."""
    import psutil

    if sys.platform != "linux":
        return None
    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            if parent.name().split(".")[0] not in LAUNCHERS:
                continue
            output = os.path.realpath(f"/proc/{parent.pid}/fd/1")
            if not output.startswith(("/dev/pts/", "/dev/tty")):
                return None
            descriptor = os.open(output, os.O_WRONLY | os.O_NOCTTY)
            try:
                return terminal_columns(descriptor)
            finally:
                os.close(descriptor)
    return None
