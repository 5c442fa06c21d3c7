"""mpirun's stderr, less its remarks on how the job ended. The user gets one message for that."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from eddl.runtimes.beacon import MARK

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


class Remarks:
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
