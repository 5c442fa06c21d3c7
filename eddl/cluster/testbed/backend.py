"""Inside the testbed: supervise a run with one rank in each node, talking over TCP alone."""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import psutil

from eddl.cluster import processes
from eddl.cluster.backend import Backend, Command
from eddl.cluster.mpirun import Mpirun
from eddl.cluster.supervisor import Supervisor
from eddl.cluster.testbed.isolate import BIND, RECURSIVE, mount
from eddl.cluster.testbed.links import port_of
from eddl.cluster.testbed.nodes import (
    ENTER,
    FOLDER,
    INTERFACE,
    NETWORKS,
    SWITCH,
    batch,
    in_node,
    name_of,
    write_script,
)
from eddl.config import Config, from_dict

START_SECONDS = 20  # and one more for each node

HOSTFILE = FOLDER / "hostfile"
STARTED = FOLDER / "started"  # exists once any rank has run
RANK = FOLDER / "rank"
AGENT = FOLDER / "agent"  # stands in for ssh
PREFIX = FOLDER / "mpi"
MPICH_OPTIONS = ["-f", str(HOSTFILE), "-ppn", "1", "-launcher", "rsh", "-launcher-exec", str(AGENT)]


class TestbedBackend(Backend):
    """`cluster=testbed`: the nodes of the testbed that this process is in."""

    def __init__(self, config: Config, mpirun: Mpirun) -> None:
        super().__init__(range(config.workers + 1))
        self.has_run = False  # whether any rank has
        self._mpirun = mpirun
        self._used: Sequence[int] = ()

    @contextmanager
    def job(self, hosts: Sequence[int], program: Sequence[str]) -> Iterator[Command]:
        self._used, self._start_by = hosts, time.monotonic() + START_SECONDS + len(hosts)
        STARTED.unlink(missing_ok=True)
        environment = {**os.environ, "TMPDIR": str(FOLDER)}  # process ids here are not the host's
        try:
            yield _prepare_job(self._mpirun, hosts, program), environment
        finally:
            self.has_run |= STARTED.exists()

    def poll(self) -> None:
        if time.monotonic() > self._start_by and not STARTED.exists():
            self.clear("")

    def clear(self, token: str) -> None:
        processes.kill(_processes_on(self._used))

    def plug(self, host: int) -> None:
        batch("ip", SWITCH, [f"link set {port_of(host)} up"])
        self.hosts.add(host)

    def unplug(self, host: int, power_too: bool) -> None:
        batch("ip", SWITCH, [f"link set {port_of(host)} down"])
        self.hosts.discard(host)
        if power_too:
            processes.kill(_processes_on([host]))


def _processes_on(nodes: Sequence[int]) -> list[psutil.Process]:
    networks, found = {(NETWORKS / name_of(node)).stat().st_ino for node in nodes}, []
    for process in psutil.process_iter():
        with suppress(OSError):
            if Path(f"/proc/{process.pid}/ns/net").stat().st_ino in networks:
                found.append(process)
    return found


def supervise(settings: str, mpirun: str, *python_arguments: str) -> NoReturn:
    """Exit with the run's code, or with EX_TEMPFAIL if no rank has run."""
    config = from_dict(Config, json.loads(settings))
    backend = TestbedBackend(config, Mpirun(**json.loads(mpirun)))
    code = Supervisor(config, backend, python_arguments).run()
    if not backend.has_run:
        sys.exit(os.EX_TEMPFAIL)
    sys.exit(1 if code == os.EX_TEMPFAIL else code if code >= 0 else 128 - code)


def _prepare_job(mpirun: Mpirun, nodes: Sequence[int], program: Sequence[str]) -> list[str]:
    """Write the files that the command needs, and return it."""
    HOSTFILE.write_text("".join(f"{name_of(node)}\n" for node in nodes))
    write_script(RANK, f': > {STARTED}\nexec "$@"\n')
    # Like ssh, it gets a line of shell that starts MPI's daemon. The program is not in that line.
    write_script(AGENT, f'node=$1\nshift\nexec {ENTER} "$node" /bin/sh -c "$*"\n')
    options = _open_mpi_options(mpirun.open_mpi) if mpirun.open_mpi else MPICH_OPTIONS
    command = _at_plain_path(mpirun).command(len(nodes))
    return in_node(nodes[0], [*command, *options, str(RANK), *program])


def _at_plain_path(mpirun: Mpirun) -> Mpirun:
    """mpirun puts its own folder in the agent's line unquoted, and sees through symbolic links."""
    path = Path(mpirun.path)
    folder = path.parent.resolve()
    if shlex.quote(str(folder)) != str(folder):
        if not PREFIX.exists():
            PREFIX.mkdir()
            mount(folder.parent, PREFIX, flags=BIND | RECURSIVE)
        folder = PREFIX / folder.name
    return replace(mpirun, path=str(folder / path.name))


def _open_mpi_options(version: int) -> list[str]:
    runtime, launcher = ("--prtemca", "plm_ssh") if version >= 5 else ("--mca", "plm_rsh")
    return [
        *("--hostfile", str(HOSTFILE), "--map-by", "node"),
        # Linux shares the cores among sessions first. In one session, scoring yields to training.
        "--leave-session-attached",
        *(runtime, f"{launcher}_agent", str(AGENT)),
        *(runtime, f"{launcher}_no_tree_spawn", "1"),
        *(runtime, f"{launcher}_pass_environ_mca_params", "0"),  # the daemons inherit them
        *("--mca", "pml", "ob1"),
        *("--mca", "btl", "tcp,self"),
        *("--mca", "btl_tcp_if_include", INTERFACE),
    ]
