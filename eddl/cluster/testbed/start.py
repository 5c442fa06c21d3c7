"""Inside the testbed: run mpirun, and tell a start that failed from a run that failed.

python -m eddl.cluster.testbed.start NODES MPIRUN_COMMAND...
"""

import os
import signal
import subprocess
import sys
import time

from eddl.cluster.testbed.job import STARTED, write_job_files
from eddl.errors import explain, report
from eddl.runtimes.signals import STOP_SIGNALS, interrupt_on_stop

START_SECONDS = 20  # and one more for each node


def main(nodes: str, *command: str) -> int:
    try:
        interrupt_on_stop()
        write_job_files(int(nodes))
        mpirun = subprocess.Popen(command)
        deadline = time.monotonic() + START_SECONDS + int(nodes)
        while not STARTED.exists() and mpirun.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        if not STARTED.exists():
            return os.EX_TEMPFAIL
        for stop in STOP_SIGNALS:
            signal.signal(stop, lambda number, _: mpirun.send_signal(number))
    except KeyboardInterrupt as error:
        return report(explain(error))
    code = mpirun.wait()
    # A job whose ranks have run must never be taken for one that can be tried again.
    return 1 if code == os.EX_TEMPFAIL else 128 - code if code < 0 else code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
