"""The functions that the checks call on a host. Each imports only what it needs."""

import os
import platform
import select
import shutil
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from threadpoolctl import threadpool_info

from eddl.cluster.processes import tell
from eddl.errors import EddlError
from eddl.runtimes.mpi.library import find_launcher, start_mpi

STREAM_SECONDS = 1.0
TIMEOUT_SECONDS = 10
BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Setup:
    """A host's cores, its BLAS, its PATH, and the addresses that it gives to names."""

    cores: int
    fast_cores: int
    blas: str | None
    programs: dict[str, str | None]  # name → the real file that the PATH leads to
    resolved: dict[str, str | None]


def gather_setup(*names: str) -> Setup:
    from eddl.runtimes.host import describe_host  # which loads NumPy, and so its BLAS

    host = describe_host()
    pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return Setup(
        cores=host["cores"],
        fast_cores=host["fast_cores"],
        blas=next((f"{pool['internal_api']} {pool['version']}" for pool in pools), None),
        programs={name: _on_path(name) for name in ("mpirun", "eddl-train")},
        resolved={name: _resolve(name) for name in names},
    )


def _on_path(name: str) -> str | None:
    path = shutil.which(name)
    return os.path.realpath(path) if path else None


def _resolve(name: str) -> str | None:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError):
        return None


def receive(address: str) -> None:
    """Tell the port, then the Mbps of each sender in turn, until the caller hangs up."""
    with socket.create_server((address, 0)) as server:
        tell(server.getsockname()[1])
        while 0 not in select.select([0, server.fileno()], [], [])[0]:
            with server.accept()[0] as connection, suppress(OSError):
                connection.settimeout(TIMEOUT_SECONDS)
                connection.recv(BLOCK_BYTES)  # the clock starts with the flow
                began, size = time.monotonic(), 0
                while (seconds := time.monotonic() - began) < STREAM_SECONDS:
                    size += len(connection.recv(BLOCK_BYTES))
                tell(size * 8 / seconds / 1e6)


def send(address: str, port: str) -> None:
    try:
        connection = socket.create_connection((address, int(port)), TIMEOUT_SECONDS)
    except OSError as error:
        raise EddlError(f"it cannot connect to {address} ({error.strerror or error})") from error
    # The receiver ends the transfer by closing.
    with connection, suppress(ConnectionError):
        while True:
            connection.sendall(bytes(BLOCK_BYTES))


def all_to_all() -> None:
    """A rank of a trial job: every rank exchanges a message with every other."""
    launcher = find_launcher()
    assert launcher
    start_mpi(launcher)
    from mpi4py import MPI

    from eddl.runtimes.mpi import world

    size = launcher.size
    world.wait(MPI.COMM_WORLD.Ialltoall(bytearray(size), bytearray(size)))
    names = world.all_gather(platform.node())
    if not launcher.rank:
        tell(names)
    world.leave(0, together=True)


def build_testbed() -> None:
    from eddl.cluster.testbed import run_in_testbed
    from eddl.config.net import NetSettings

    if code := run_in_testbed(NetSettings(mbps=100), 2, ["true"]):
        sys.exit(code)
