"""What a host says about itself when it is called."""

import hashlib
import os
import platform
import socket
import struct
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

import eddl
from eddl.cluster.mpirun import find_mpirun
from eddl.runtimes.mpi.library import library


@dataclass(frozen=True)
class Facts:
    hostname: str
    bits: int
    python: str
    eddl: str
    mpi: str
    mpirun: str
    addresses: dict[str, list[str]]  # interface → such as 192.168.1.5/24
    ssh_address: str | None  # where the call arrived
    folder: str  # the caller's working folder if this host has it, or else the home folder


def gather(folder: str) -> Facts:
    arrival = os.environ.get("SSH_CONNECTION", "").split()
    mpirun = find_mpirun()
    mpirun.require_temporary_folder()
    return Facts(
        hostname=platform.node(),
        bits=struct.calcsize("P") * 8,
        python=platform.python_version(),
        eddl=f"{eddl.__version__} (source {_source_digest()})",
        mpi=" ".join(library()),
        mpirun=mpirun.path,
        addresses=addresses(),
        ssh_address=arrival[2] if len(arrival) > 2 else None,
        folder=folder if os.access(folder, os.X_OK) else str(Path.home()),
    )


def addresses() -> dict[str, list[str]]:
    """IPv4 only, and without loopback."""
    found: dict[str, list[str]] = {}
    for label, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if entry.family == socket.AF_INET and not entry.address.startswith("127."):
                prefix = int.from_bytes(socket.inet_aton(entry.netmask or "255.255.255.255"))
                name = label.partition(":")[0]  # eth0:1 is a second address of eth0
                found.setdefault(name, []).append(f"{entry.address}/{prefix.bit_count()}")
    return found


def _source_digest() -> str:
    """Clones at different commits share a version number, but not always a wire format."""
    digest = hashlib.sha256()
    for path in sorted(Path(eddl.__file__).parent.rglob("[!.]*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


if __name__ == "__main__":
    from eddl.cluster.hosts.remote import serve, tell

    serve(lambda folder: tell(asdict(gather(folder))))
