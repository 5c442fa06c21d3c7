"""Inside the testbed: supervise the run, and tell a start that failed from a run that failed.

python -m eddl.cluster.testbed.start CONFIG_AS_JSON MPIRUN_AS_JSON PYTHON_ARGUMENT...
"""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from eddl.cluster import leftovers
from eddl.cluster.ground import Command, Ground
from eddl.cluster.mpirun import Mpirun
from eddl.cluster.supervisor import Supervisor
from eddl.cluster.testbed.iproute import batch
from eddl.cluster.testbed.job import STARTED, prepare_job
from eddl.cluster.testbed.nodes import FOLDER, NETWORKS, SWITCH, name_of
from eddl.cluster.testbed.wiring import port_of
from eddl.config import Config, from_dict
from eddl.errors import explain, report

START_SECONDS = 20  # and one more for each node


class Nodes(Ground):
    def __init__(self, config: Config, mpirun: Mpirun) -> None:
        super().__init__(range(config.workers + 1))
        self.has_run = False  # whether any rank has
        self._mpirun = mpirun
        self._used: Sequence[int] = ()

    @contextmanager
    def job(self, hosts: Sequence[int], python_arguments: Sequence[str]) -> Iterator[Command]:
        self._used, self._start_by = hosts, time.monotonic() + START_SECONDS + len(hosts)
        STARTED.unlink(missing_ok=True)
        try:
            yield (
                prepare_job(self._mpirun, hosts, [sys.executable, "-P", *python_arguments]),
                {**os.environ, "TMPDIR": str(FOLDER)},  # process ids here are not the host's
            )
        finally:
            self.has_run |= STARTED.exists()

    def look(self, hosts: Sequence[int]) -> None:
        if time.monotonic() > self._start_by and not STARTED.exists():
            self.clear("")

    def clear(self, token: str) -> None:
        leftovers.kill(_processes_on(self._used))

    def plug(self, host: int) -> None:
        batch("ip", SWITCH, [f"link set {port_of(host)} up"])
        self.hosts.add(host)

    def unplug(self, host: int, power_too: bool) -> None:
        batch("ip", SWITCH, [f"link set {port_of(host)} down"])
        self.hosts.discard(host)
        if power_too:
            leftovers.kill(_processes_on([host]))


def _processes_on(nodes: Sequence[int]) -> list[psutil.Process]:
    networks, found = {(NETWORKS / name_of(node)).stat().st_ino for node in nodes}, []
    for process in psutil.process_iter():
        with suppress(OSError):
            if Path(f"/proc/{process.pid}/ns/net").stat().st_ino in networks:
                found.append(process)
    return found


def main(settings: str, mpirun: str, *python_arguments: str) -> int:
    """The run's exit code, or EX_TEMPFAIL if no rank has run."""
    try:
        config = from_dict(Config, json.loads(settings))
        nodes = Nodes(config, Mpirun(**json.loads(mpirun)))
        code = Supervisor(config, nodes, python_arguments).run()
    except Exception as error:
        return report(explain(error))
    if not nodes.has_run:
        return os.EX_TEMPFAIL
    return 1 if code == os.EX_TEMPFAIL else code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
