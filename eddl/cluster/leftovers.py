"""End what is left of a job on this machine: python -m eddl.cluster.leftovers TOKEN"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

DYING_SECONDS = 5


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
    from eddl.cluster.hosts.remote import serve, tell

    def main(token: str) -> None:
        kill(ranks_of_job(token))
        tell(None)

    serve(main)
