"""Inside the testbed: run mpirun, and tell a start that failed from a run that failed.

python -m eddl.cluster.testbed.start NODES MPIRUN_AS_JSON PROGRAM...
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from threading import Thread
from typing import IO

from eddl.cluster.mpirun import Mpirun
from eddl.cluster.testbed.job import STARTED, prepare_job
from eddl.errors import explain, report
from eddl.runtimes.signals import STOP_SIGNALS, interrupt_on_stop

START_SECONDS = 20  # and one more for each node
# Open MPI says this when the agent was quicker than its parent, having set its group itself.
HARMLESS = re.compile(rb"plm:[rs]sh: Warning: setpgid")


def run(command: list[str], start_seconds: float) -> int:
    """mpirun's exit code, or EX_TEMPFAIL if no rank has run."""
    mpirun = subprocess.Popen(command, stderr=subprocess.PIPE)
    relay = Thread(target=_relay, args=[mpirun.stderr], daemon=True)
    relay.start()
    deadline = time.monotonic() + start_seconds
    while not STARTED.exists() and mpirun.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
    code = os.EX_TEMPFAIL
    if STARTED.exists():
        for stop in STOP_SIGNALS:
            signal.signal(stop, lambda number, _: mpirun.send_signal(number))
        code = 1 if mpirun.wait() == os.EX_TEMPFAIL else mpirun.returncode
    relay.join(1)  # a stray daemon may hold the pipe open
    return code if code >= 0 else 128 - code


def _relay(errors: IO[bytes]) -> None:
    for line in errors:
        if not HARMLESS.search(line):
            os.write(sys.stderr.fileno(), line)


def main(nodes: str, mpirun: str, *program: str) -> int:
    try:
        interrupt_on_stop()
        command = prepare_job(Mpirun(**json.loads(mpirun)), int(nodes), program)
        return run(command, START_SECONDS + int(nodes))
    except (Exception, KeyboardInterrupt) as error:
        return report(explain(error))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
