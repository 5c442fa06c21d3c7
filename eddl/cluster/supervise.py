"""Run mpirun to its end, and see that it does end."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Thread

from eddl.cluster.remarks import Remarks
from eddl.errors import EddlError, report
from eddl.runtimes.signals import StopSignal

PR_SET_PDEATHSIG = 1
# Each signal gets this long before the next. SIGUSR1 asks the ranks to save and leave, and is
# repeated because mpirun drops one that comes before it has started them.
ESCALATION = (*[(signal.SIGUSR1, 2)] * 15, (signal.SIGTERM, 5), (signal.SIGKILL, 5))
DRAIN_SECONDS = 5  # an ssh that outlives mpirun may keep its stderr open


def die_with_parent() -> None:
    """For `preexec_fn`: the child gets SIGTERM even if this process gets SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit code. Any but 0, 1 and 2 is mpirun's own, and has not been explained to the user."""
    stop = StopSignal()
    # In a session of its own mpirun does not get Ctrl-C, on which it would kill the ranks.
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
        preexec_fn=die_with_parent,
    )
    remarks = Remarks()
    relay = Thread(target=remarks.relay, args=[process.stderr], daemon=True)
    relay.start()
    code = _wait(process, stop)
    relay.join(DRAIN_SECONDS)
    # The code alone does not tell: once it has passed on a signal, MPICH's mpirun exits with 0.
    if remarks.explained:
        return 2 if code == 2 else 1
    if remarks.killed and not stop.received:
        remedy = "If training had begun, resume=true continues from the last checkpoint."
        return report(EddlError(f"{remarks.killed}. {remedy}"))
    if stop.received or (remarks.interrupted and code in (0, 1)):
        return report(EddlError(remarks.interrupted or "Interrupted."))
    return code


def _wait(process: subprocess.Popen[str], stop: StopSignal) -> int:
    while not stop.received:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.1)
    for number, seconds in ESCALATION:
        process.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            return process.wait(seconds)
    return 1
