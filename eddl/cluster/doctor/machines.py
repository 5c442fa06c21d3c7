"""Judge each machine's software, names and interfaces."""

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

from eddl.cluster.doctor.finding import FAIL, OK, WARN, Finding
from eddl.cluster.doctor.habits import Habits
from eddl.cluster.hosts.network import Place, ports_of
from eddl.cluster.hosts.ssh import is_local
from eddl.cluster.hosts.survey import Machine


def check_software(machine: Machine, habits: Habits) -> Iterator[Finding]:
    name, facts, slots = machine.name, machine.facts, machine.host.slots
    yield Finding(
        OK, f"{name}: {facts.bits}-bit Python {facts.python}, EDDL {facts.eddl}, {facts.mpi}"
    )
    if is_local(machine.host):
        found = habits.programs["mpirun"]
        if found == os.path.realpath(facts.mpirun):
            yield Finding(OK, f"{name}: mpirun belongs to {facts.mpi}")
        else:
            yield Finding(
                WARN,
                f"{name}: the mpirun on the PATH is {found or 'missing'}, but {facts.mpi} needs "
                f"{facts.mpirun}. eddl-train finds that by itself. For a bare mpirun, run "
                f"'sudo ln -s {facts.mpirun} /usr/local/bin/mpirun'.",
            )
    if not slots:
        return
    if not habits.blas:
        yield Finding(
            WARN,
            f"{name}: NumPy has no BLAS whose threads EDDL can set, so training may be slow. "
            "Run 'sudo apt install libopenblas-dev' and reinstall NumPy.",
        )
    elif slots > habits.cores:
        yield Finding(WARN, f"{name}: {slots} ranks share {habits.cores} cores. Lower its slots.")
    else:
        threads = max(1, habits.fast_cores // slots)
        yield Finding(OK, f"{name}: {habits.blas}, BLAS threads a rank: {threads}")


def check_path(machine: Machine, habits: Habits) -> Iterator[Finding]:
    script = Path(sys.executable).with_name("eddl-train")
    if machine.host.slots and habits.programs["eddl-train"] != os.path.realpath(script):
        yield Finding(
            WARN,
            f"{machine.name}: a bare mpirun does not find this eddl-train on the PATH. "
            f"Run 'sudo ln -sf {script} /usr/local/bin/' there.",
        )


def check_names(place: Place, habits: Habits, places: Sequence[Place]) -> Iterator[Finding]:
    """Debian gives a machine's own name the address 127.0.1.1, which matters only to others."""
    for peer in places:
        address = habits.resolved[peer.name]
        line = f"'{peer.port.address} {peer.name}'"
        if peer is not place and address and address.startswith("127."):
            yield Finding(
                FAIL,
                f"{place.host.name}: it resolves {peer.name} to {address}, and so calls itself "
                f"instead. Put {line} in its /etc/hosts, in place of that entry.",
            )
        elif peer is not place and not address and is_local(peer.host):
            yield Finding(
                WARN,
                f"{place.host.name}: it cannot resolve {peer.name}, which a bare mpirun of MPICH "
                f"needs. Add {line} to its /etc/hosts.",
            )


def check_bridges(machines: Sequence[Machine], subnet: str) -> Iterator[Finding]:
    """Docker gives every machine the same address. A peer that dials it reaches itself."""
    seen = set()
    for one, other in permutations(machines, 2):
        theirs = {port.address for port in ports_of(other)}
        for port in ports_of(one):
            if port.address in theirs and port.address not in seen:
                seen.add(port.address)
                yield Finding(
                    WARN,
                    f"{one.name} and {other.name}: both have {port.address} ({port.interface}), on "
                    "which a bare mpirun can hang. cluster=hosts avoids it. Give Open MPI "
                    f"'--mca btl_tcp_if_include {subnet}', or MPICH '-iface INTERFACE'.",
                )
