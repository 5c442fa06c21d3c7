"""One MPI job: start mpirun, read what it says, and see that it ends."""

import json
import os
import re
import select
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

from eddl.cluster.processes import die_with_parent, start_child
from eddl.errors import EddlError, report
from eddl.runtimes.beacon import MARK
from eddl.runtimes.signals import StopSignal

RULE = re.compile(r"-{40,}\s*")
ENDING = re.compile(
    r"non-zero (exit code|status)|MPI_ABORT was invoked|calling \"abort\"|exited on signal"
    r"|Forwarding signal|application called MPI_Abort|NBC_Progress: an error"
    # Open MPI says this when the agent was quicker than its parent, having set its group itself.
    r"|plm:[rs]sh: Warning: setpgid"
)
KILLED = re.compile(r"rank (\d+) with PID \d+ on node (\S+) exited on (signal \d+ \(.*?\))")
# What MPI says on each host when a rank on another has died.
AFTERMATH = re.compile(
    r"^\[(proxy:|mpiexec@)|failed to TCP connect to a peer|has unexpectedly disconnected"
    r"|peer hung up|_base_help_aggregate|sent help message help-mpi-btl-tcp"
)
ERROR_LOG = re.compile(r"^\[\S+\] \[\S+\] errmgr:")
LOGGED_DEATH = re.compile(r"for proc \[\S+,(\d+)\] state ABORTED BY SIGNAL")
DAEMON = re.compile(r"(?:Remote host:|Remote daemon: .*? on node) (\S+)")

# Each signal gets this long before the next. SIGUSR1 asks the ranks to save and leave, and is
# repeated because mpirun drops one that comes before it has started them.
ESCALATION = (*[(signal.SIGUSR1, 2)] * 15, (signal.SIGTERM, 5), (signal.SIGKILL, 5))
DRAIN_SECONDS = 5  # an ssh that outlives mpirun may keep its stderr open


class MpirunOutput:
    """A reader of mpirun's stderr, which notes what it shows of the job and passes on the rest.

    MPI's remarks on how the job ended are held back, since the user gets one message for that.
    """

    def __init__(self) -> None:
        self.killed: str | None = None  # which rank died, and of what
        self.killed_at_start: int | None = None  # under ULFM, the others would wait for that rank
        # Held back: rank 0 also says this when mpirun stops it because another rank has died.
        self.interrupted: str | None = None
        self.state: dict[str, Any] = {}  # what rank 0's beacon said last
        self.beats = 0
        self.muted = False  # the job is being killed, and what it says of that is no news
        self.explained = False  # whether a rank has reported a failure

    def relay(self, lines: Iterable[str]) -> None:
        for text in _paragraphs(lines):
            flat = " ".join(text.split())
            if MARK in text:
                with suppress(ValueError):  # another rank's output has broken into the line
                    self.state = json.loads(text.partition(MARK)[2])
                self.beats += 1
            elif ERROR_LOG.search(text):
                if (found := LOGGED_DEATH.search(text)) and "training" not in self.state:
                    self.killed_at_start = int(found[1])
            elif text.startswith("eddl: Interrupted"):
                self.interrupted = text.removeprefix("eddl: ").rstrip()
            elif (self.muted or "ended" in self.state) and not text.startswith("eddl: "):
                continue
            elif "out" in self.state and (found := DAEMON.search(flat)):
                self.killed = f"MPI's daemon on {found[1]} died"
            elif "training" in self.state and AFTERMATH.search(flat):
                continue
            elif found := KILLED.search(flat):
                self.killed = "Rank {} on {} was killed by {}".format(*found.groups())
            elif text.startswith("eddl: ") or not ENDING.search(flat):
                self.explained |= text.startswith("eddl: ")
                with suppress(OSError):  # reading must go on, or mpirun would block
                    print(text, end="", file=sys.stderr, flush=True)


def _paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """Single lines, but a banner between two rules in one piece."""
    banner = ""
    for line in lines:
        if not banner and not RULE.fullmatch(line):
            yield line
        elif banner and RULE.fullmatch(line):
            yield banner + line
            banner = ""
        elif line.startswith("eddl: ") or MARK in line:
            yield line
        else:
            banner += line
    if banner:
        yield banner


def start_mpirun(
    command: Sequence[str], environment: Mapping[str, str], stdout: int | None, stderr: int
) -> subprocess.Popen[str]:
    """It must not get Ctrl-C or a hang-up, on which it would kill the ranks."""
    prepare = partial(prepare_mpirun, environment)
    return start_child(command, prepare, env=environment, stdout=stdout, stderr=stderr)


def prepare_mpirun(environment: Mapping[str, str]) -> None:
    """For mpirun's `preexec_fn`."""
    die_with_parent()
    remove_scratch(environment, os.getpid())


def remove_scratch(environment: Mapping[str, str], pid: int) -> None:
    """Open MPI 5 leaves this when killed, and a later mpirun with the same id cannot start."""
    shutil.rmtree(Path(environment.get("TMPDIR", "/tmp"), f"ompi.{pid}"), ignore_errors=True)


class MpiJob:
    """A running mpirun, and what it says."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._environment = environment
        # MPICH's launcher dies when its reader has gone, as after `| head`.
        stdout = subprocess.PIPE if stat.S_ISFIFO(os.fstat(1).st_mode) else None
        self.process = start_mpirun(command, environment, stdout, stderr=subprocess.PIPE)
        self.output = MpirunOutput()
        self._relays = [Thread(target=self.output.relay, args=[self.process.stderr], daemon=True)]
        if pipe := self.process.stdout:
            self._relays.append(Thread(target=_copy_output, args=[pipe.fileno()], daemon=True))
        for relay in self._relays:
            relay.start()

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def stop(self, escalation: Sequence[tuple[int, float]] = ESCALATION) -> None:
        for number, seconds in escalation:
            if "ended" in self.output.state:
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


def run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit code. Any but 0, 1 and 2 is the command's own, and has not been explained."""
    stop = StopSignal()
    job = MpiJob(command, environment)
    while not (job.ends_within(0.1) or stop.received):
        pass
    job.stop([(signal.SIGUSR1, 2)] * 10 + [*ESCALATION])  # a supervisor within goes first
    job.drain()
    output, code = job.output, job.process.returncode
    if output.explained:
        return 2 if code == 2 else 1
    if stop.received or output.interrupted:
        return report(EddlError(output.interrupted or "Interrupted."))
    return code
