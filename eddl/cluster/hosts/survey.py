"""Ask every host what it has installed, and see that they can run one job together."""

import hashlib
import os
import platform
import socket
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

import eddl
from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.remote import ask, in_parallel, is_local
from eddl.cluster.mpirun import find_mpirun
from eddl.errors import EddlError
from eddl.runtimes.mpi.library import library

# What hosts must share: its wording, and the remedy. A difference in one explains those after it.
ALIKE = {
    "bits": ("a {}-bit Python", "MPI cannot mix word sizes: flash the same kind of system."),
    "eddl": ("EDDL {}", "Install the same commit on every host."),
    "mpi": ("{}", "Install the same MPI on every host."),
    "mpirun": ("its mpirun at {}", "Install MPI at the same path on every host."),
}


@dataclass(frozen=True)
class Facts:
    """What a host says about itself."""

    hostname: str
    bits: int
    python: str
    eddl: str
    mpi: str
    mpirun: str
    addresses: dict[str, list[str]]  # interface → such as 192.168.1.5/24
    ssh_address: str | None  # where the call arrived
    folder: str  # the caller's working folder if this host has it, or else the home folder


def gather_facts(folder: str) -> Facts:
    """On a host."""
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


@dataclass(frozen=True, eq=False)
class Machine:
    """A host that has answered."""

    host: Host
    facts: Facts

    @property
    def name(self) -> str:
        return self.host.name


def survey(hosts: Sequence[Host]) -> tuple[list[Machine], list[str]]:
    """The hosts that answer, and why the others do not."""
    return in_parallel(visit, with_launcher(hosts))


def with_launcher(hosts: Sequence[Host]) -> list[Host]:
    """mpirun runs on this machine, so it must fit in too. If not listed it has no slots."""
    return list(hosts) if any(map(is_local, hosts)) else [*hosts, Host(platform.node(), slots=0)]


def mismatches(machines: Sequence[Machine]) -> Iterator[str]:
    first = machines[0]
    named: dict[str, Machine] = {}
    for machine in machines:
        for key, (wording, remedy) in ALIKE.items():
            own, wanted = (wording.format(getattr(each.facts, key)) for each in (machine, first))
            if own != wanted:
                yield f"{machine.name}: it has {own}, but {first.name} has {wanted}. {remedy}"
                break
        if (twin := named.setdefault(machine.facts.hostname, machine)) is not machine:
            yield (
                f"{machine.name}: its hostname is {machine.facts.hostname}, as is {twin.name}'s, "
                "so MPI takes them for one machine. If they are, list it once, with slots. If "
                "not, run 'sudo hostnamectl set-hostname NAME' there."
            )


def visit(host: Host) -> Machine:
    answer = ask(host, gather_facts, str(Path.cwd()))
    try:
        return Machine(host, Facts(**answer))
    except TypeError as error:
        raise EddlError(f"{host.name}: it has another EDDL. {ALIKE['eddl'][1]}") from error
