"""Run mpirun to its end, and see that it does end."""

import ctypes
import os
import select
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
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


def become_launcher(environment: Mapping[str, str]) -> None:
    """For mpirun's `preexec_fn`."""
    die_with_parent()
    remove_scratch(environment, os.getpid())


def remove_scratch(environment: Mapping[str, str], pid: int) -> None:
    """Open MPI 5 leaves this when killed, and a later mpirun with the same id cannot start."""
    shutil.rmtree(Path(environment.get("TMPDIR", "/tmp"), f"ompi.{pid}"), ignore_errors=True)


class Job:
    """A launcher's process, and what it says."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._environment = environment
        # MPICH's launcher dies when its reader has gone, as after `| head`.
        is_piped = stat.S_ISFIFO(os.fstat(1).st_mode)
        # In a session of its own mpirun does not get Ctrl-C, on which it would kill the ranks.
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if is_piped else None,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
            preexec_fn=lambda: become_launcher(environment),
        )
        self.remarks = Remarks()
        self._relays = [Thread(target=self.remarks.relay, args=[self.process.stderr], daemon=True)]
        if output := self.process.stdout:
            self._relays.append(Thread(target=_copy_output, args=[output.fileno()], daemon=True))
        for relay in self._relays:
            relay.start()

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def stop(self, escalation: Sequence[tuple[int, float]] = ESCALATION) -> None:
        for number, seconds in escalation:
            if "ended" in self.remarks.state:
                return
            self.process.send_signal(number)
            if self.ends_within(seconds):
                return

    def drain(self) -> None:
        remove_scratch(self._environment, self.process.pid)
        for relay in self._relays:
            relay.join(DRAIN_SECONDS)


def _copy_output(descriptor: int) -> None:
    """To this process's output, dropping what nobody reads any more."""
    while data := os.read(descriptor, select.PIPE_BUF):
        with suppress(OSError):
            os.write(1, data)


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit code. Any but 0, 1 and 2 is the command's own, and has not been explained."""
    stop = StopSignal()
    job = Job(command, environment)
    while not (job.ends_within(0.1) or stop.received):
        pass
    job.stop([(signal.SIGUSR1, 2)] * 10 + [*ESCALATION])  # a supervisor within goes first
    job.drain()
    remarks, code = job.remarks, job.process.returncode
    if remarks.explained:
        return 2 if code == 2 else 1
    if stop.received or remarks.interrupted:
        return report(EddlError(remarks.interrupted or "Interrupted."))
    return code
