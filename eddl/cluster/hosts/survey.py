"""Call on every host at once, and see that they can run one job together."""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.facts import Facts
from eddl.cluster.hosts.remote import ask
from eddl.cluster.hosts.ssh import is_local
from eddl.errors import EddlError

T = TypeVar("T")
R = TypeVar("R")

FACTS = "eddl.cluster.hosts.facts"
MOST_AT_ONCE = 64
# What hosts must share: its wording, and the cure. A difference in one explains those after it.
ALIKE = {
    "bits": ("a {}-bit Python", "MPI cannot mix word sizes: flash the same kind of system."),
    "eddl": ("EDDL {}", "Install the same commit on every host."),
    "mpi": ("{}", "Install the same MPI on every host."),
    "mpirun": ("its mpirun at {}", "Install MPI at the same path on every host."),
}


@dataclass(frozen=True, eq=False)
class Machine:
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


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> tuple[list[R], list[str]]:
    """The results in order, and the failures' messages."""
    results, failures = [], []
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        for future in [pool.submit(work, item) for item in items]:
            try:
                results.append(future.result())
            except EddlError as error:
                failures.append(str(error))
    return results, failures


def mismatches(machines: Sequence[Machine]) -> Iterator[str]:
    first = machines[0]
    named: dict[str, Machine] = {}
    for machine in machines:
        for key, (wording, cure) in ALIKE.items():
            own, wanted = (wording.format(getattr(each.facts, key)) for each in (machine, first))
            if own != wanted:
                yield f"{machine.name}: it has {own}, but {first.name} has {wanted}. {cure}"
                break
        if (twin := named.setdefault(machine.facts.hostname, machine)) is not machine:
            yield (
                f"{machine.name}: its hostname is {machine.facts.hostname}, as is {twin.name}'s, "
                "so MPI takes them for one machine. If they are, list it once, with slots. If "
                "not, run 'sudo hostnamectl set-hostname NAME' there."
            )


def visit(host: Host) -> Machine:
    answer = ask(host, FACTS, str(Path.cwd()))
    try:
        return Machine(host, Facts(**answer))
    except TypeError as error:
        raise EddlError(f"{host.name}: it has another EDDL. {ALIKE['eddl'][1]}") from error
