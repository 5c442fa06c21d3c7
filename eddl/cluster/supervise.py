"""Run mpirun to its end, and see that it does end."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from eddl.runtimes.signals import StopSignal

PR_SET_PDEATHSIG = 1
# Each signal gets this long before the next. The first asks the ranks to save and leave.
ESCALATION = ((signal.SIGUSR1, 30), (signal.SIGTERM, 5), (signal.SIGKILL, 5))


def die_with_parent() -> None:
    """For `preexec_fn`: the child gets SIGTERM even if this process gets SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    stop = StopSignal()
    # In a session of its own mpirun does not get Ctrl-C, on which it would kill the ranks.
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=die_with_parent,
    )
    while not stop.received:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
    for number, seconds in ESCALATION:
        process.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            return process.wait(seconds)
    return 1
