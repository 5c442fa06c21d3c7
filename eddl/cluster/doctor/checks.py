"""The checks, in order. Each stage runs only if what it needs has passed."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from eddl.cluster.doctor import probes
from eddl.cluster.doctor.probes import Setup
from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.command import job_command
from eddl.cluster.hosts.network import LOOPBACK, Place, check_reach, choose_places, nics_of
from eddl.cluster.hosts.remote import Call, ask, in_parallel, is_local
from eddl.cluster.hosts.survey import Machine, mismatches, survey
from eddl.cluster.job import start_mpirun
from eddl.cluster.processes import ANSWER_MARK, calling
from eddl.errors import EddlError

OK = "ok"
WARN = "warn"  # eddl-train can still start a run
FAIL = "FAIL"

JOB_SECONDS = 90


class Finding(NamedTuple):
    """The result of one check."""

    level: str
    text: str  # starts with the host's name, and for a problem ends with the remedy


def examine_this_machine() -> Iterator[Finding]:
    machines, failures = survey([Host(platform.node())])
    yield from (Finding(FAIL, failure) for failure in failures)
    for machine in machines:
        yield from check_software(machine, _setup(machine, []))
        yield check_job([Place(Host(machine.name, slots=2), LOOPBACK, machine.facts.folder)])
    yield check_testbed()


def examine_hosts(hosts: Sequence[Host], subnet: str | None) -> Iterator[Finding]:
    try:
        yield from _examine_hosts(hosts, subnet)
    except EddlError as error:
        yield Finding(FAIL, str(error).replace("net.subnet", "--subnet"))


def _examine_hosts(hosts: Sequence[Host], subnet: str | None) -> Iterator[Finding]:
    machines, failures = survey(hosts)
    names = [platform.node(), *(host.name for host in hosts)]
    answers, silent = in_parallel(lambda machine: (machine, _setup(machine, names)), machines)
    setups = dict(answers)
    for machine in setups:
        yield from check_software(machine, setups[machine])
        yield from check_path(machine, setups[machine])
    failures += [*silent, *(mismatches(machines) if machines else [])]
    yield from (Finding(FAIL, failure) for failure in failures)
    if failures:
        return
    places = choose_places(machines, subnet=subnet)
    yield from check_bridges(machines, places[0].nic.subnet)
    for place, machine in zip(places, machines, strict=True):
        yield from check_names(place, setups[machine], places)
    reach = check_reach(places)
    yield from (Finding(WARN, message) for message in reach.detours)
    for message in reach.blocked.values():
        yield Finding(FAIL, message.replace("net.subnet", "--subnet"))
    if places[0] not in reach.blocked:
        yield from check_links([place for place in places if place not in reach.blocked])
    if not reach.blocked:
        yield check_job(places)


def _setup(machine: Machine, names: Sequence[str]) -> Setup:
    return Setup(**ask(machine.host, probes.gather_setup, *names))


def check_software(machine: Machine, setup: Setup) -> Iterator[Finding]:
    name, facts, slots = machine.name, machine.facts, machine.host.slots
    yield Finding(
        OK, f"{name}: {facts.bits}-bit Python {facts.python}, EDDL {facts.eddl}, {facts.mpi}"
    )
    if is_local(machine.host):
        found = setup.programs["mpirun"]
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
    if not setup.blas:
        yield Finding(
            WARN,
            f"{name}: NumPy has no BLAS whose threads EDDL can set, so training may be slow. "
            "Run 'sudo apt install libopenblas-dev' and reinstall NumPy.",
        )
    elif slots > setup.cores:
        yield Finding(WARN, f"{name}: {slots} ranks share {setup.cores} cores. Lower its slots.")
    else:
        threads = max(1, setup.fast_cores // slots)
        yield Finding(OK, f"{name}: {setup.blas}, BLAS threads a rank: {threads}")


def check_path(machine: Machine, setup: Setup) -> Iterator[Finding]:
    script = Path(sys.executable).with_name("eddl-train")
    if machine.host.slots and setup.programs["eddl-train"] != os.path.realpath(script):
        yield Finding(
            WARN,
            f"{machine.name}: a bare mpirun does not find this eddl-train on the PATH. "
            f"Run 'sudo ln -sf {script} /usr/local/bin/' there.",
        )


def check_names(place: Place, setup: Setup, places: Sequence[Place]) -> Iterator[Finding]:
    """Debian gives a machine's own name the address 127.0.1.1, which matters only to others."""
    for peer in places:
        address = setup.resolved[peer.name]
        line = f"'{peer.nic.address} {peer.name}'"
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
        theirs = {nic.address for nic in nics_of(other)}
        for nic in nics_of(one):
            if nic.address in theirs and nic.address not in seen:
                seen.add(nic.address)
                yield Finding(
                    WARN,
                    f"{one.name} and {other.name}: both have {nic.address} ({nic.interface}), on "
                    "which a bare mpirun can hang. cluster=hosts avoids it. Give Open MPI "
                    f"'--mca btl_tcp_if_include {subnet}', or MPICH '-iface INTERFACE'.",
                )


def check_links(places: Sequence[Place]) -> Iterator[Finding]:
    """Measure each link to the leader, one at a time, so that none competes with another."""
    leader, *others = places
    with Call(leader.host, probes.receive, leader.nic.address) as receiver:
        port = str(receiver.answer())
        for place in others:
            ask(place.host, probes.send, leader.nic.address, port)
            yield Finding(
                OK,
                f"{place.host.name}: {receiver.answer():,.1f} Mbps to {leader.host.name}, from "
                f"{place.nic.interface} {place.nic.address}",
            )


def check_job(places: Sequence[Place]) -> Finding:
    with job_command(places, calling(probes.all_to_all)) as (command, environment):
        job = start_mpirun(command, environment, subprocess.PIPE, subprocess.STDOUT)
        try:
            said = job.communicate(timeout=JOB_SECONDS)[0]
        except subprocess.TimeoutExpired:
            job.kill()
            said = f"It did not end in {JOB_SECONDS} s"
    name, ranks = places[0].host.name, sum(place.host.slots for place in places)
    if job.wait() == 0 and ANSWER_MARK in said:
        return Finding(OK, f"{name}: an MPI job of {ranks} ranks runs")
    if ANSWER_MARK in said:
        return Finding(
            WARN,
            f"{name}: an MPI job runs but does not end cleanly, as happens with MPICH over UCX. "
            "A run saves its results before that. Open MPI avoids it.",
        )
    gist = " ".join(word for word in said.split() if word.strip("-"))[:400]
    return Finding(
        FAIL,
        f"{name}: an MPI job fails ({gist}). Let all hosts through each other's firewalls, "
        "or reinstall MPI.",
    )


def check_testbed() -> Finding:
    try:
        # In a process of its own, since the testbed prints its failures.
        ask(Host(platform.node()), probes.build_testbed)
    except EddlError as error:
        return Finding(WARN, str(error))
    return Finding(OK, f"{platform.node()}: cluster=testbed can run")
