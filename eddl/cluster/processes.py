"""Child processes: start one, call a function of EDDL's in one, and end what is left of a job.

    python -m eddl.cluster.processes MODULE:FUNCTION ARGUMENT...

This is how EDDL runs its own code on another host or in a namespace. The function's result is
printed as a line of JSON, and its failure as that of any command. Slow boards load this module
for every call, so it imports little.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import psutil

from eddl.errors import explain, report

PYTHON = (sys.executable, "-P")
ANSWER_MARK = "eddl-answer "  # sets answers apart from whatever a login script prints
PR_SET_PDEATHSIG = 1
DYING_SECONDS = 5


def die_with_parent() -> None:
    """For `preexec_fn`: the child gets SIGTERM even if this process gets SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))


def start_child(
    command: Sequence[str], prepare: Callable[[], None] = die_with_parent, **options: Any
) -> subprocess.Popen[str]:
    """In a session of its own the child gets no Ctrl-C, so the caller decides how it stops."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        errors="replace",
        start_new_session=True,
        preexec_fn=prepare,
        **options,
    )


def calling(function: Callable[..., object], *arguments: str) -> list[str]:
    """The command that calls `function` in a new process."""
    return [*PYTHON, "-m", __name__, f"{function.__module__}:{function.__name__}", *arguments]


def tell(answer: object) -> None:
    """Answer the caller. A dataclass travels as a dict."""
    print(ANSWER_MARK + json.dumps(answer, default=vars), flush=True)


def kill_ranks(token: str) -> None:
    kill(ranks_of_job(token))


def ranks_of_job(token: str) -> list[psutil.Process]:
    """Its launcher has the token in its arguments too, but no rank in its variables."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            last = "".join((process.info["cmdline"] or [])[-1:])
            if token in last and {"OMPI_COMM_WORLD_RANK", "PMI_RANK"} & process.environ().keys():
                found.append(process)
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    """Returns once they have let go of their files."""
    dying = [process for process in processes if process.pid != os.getpid()]
    for process in dying:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + DYING_SECONDS
    while any(map(_lives, dying)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return process.is_running() and not zombie
    return False


if __name__ == "__main__":
    try:
        tell(resolve_name(sys.argv[1])(*sys.argv[2:]))
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(report(explain(error)))
