"""The order of the checks. Each stage runs only if what it needs has passed."""

import platform
from collections.abc import Iterator, Sequence

from eddl.cluster.doctor.finding import FAIL, WARN, Finding
from eddl.cluster.doctor.habits import Habits
from eddl.cluster.doctor.links import check_links
from eddl.cluster.doctor.machines import check_bridges, check_names, check_path, check_software
from eddl.cluster.doctor.trial import check_job, check_testbed
from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.network import Place, Port, choose_places
from eddl.cluster.hosts.reach import check_reach
from eddl.cluster.hosts.remote import ask
from eddl.cluster.hosts.survey import Machine, in_parallel, mismatches, survey
from eddl.errors import EddlError


def examine_this_machine() -> Iterator[Finding]:
    machines, failures = survey([Host(platform.node())])
    yield from (Finding(FAIL, failure) for failure in failures)
    for machine in machines:
        yield from check_software(machine, _habits(machine, []))
        loopback = Port("lo", "127.0.0.1", "127.0.0.0/8")
        yield check_job([Place(Host(machine.name, slots=2), loopback, machine.facts.folder)])
    yield check_testbed()


def examine_hosts(hosts: Sequence[Host], subnet: str | None) -> Iterator[Finding]:
    try:
        yield from _examine_hosts(hosts, subnet)
    except EddlError as error:
        yield Finding(FAIL, str(error).replace("net.subnet", "--subnet"))


def _examine_hosts(hosts: Sequence[Host], subnet: str | None) -> Iterator[Finding]:
    machines, failures = survey(hosts)
    names = [platform.node(), *(host.name for host in hosts)]
    answers, silent = in_parallel(lambda machine: (machine, _habits(machine, names)), machines)
    habits = dict(answers)
    for machine in habits:
        yield from check_software(machine, habits[machine])
        yield from check_path(machine, habits[machine])
    failures += [*silent, *(mismatches(machines) if machines else [])]
    yield from (Finding(FAIL, failure) for failure in failures)
    if failures:
        return
    places = choose_places(machines, subnet=subnet)
    yield from check_bridges(machines, places[0].port.subnet)
    for place, machine in zip(places, machines, strict=True):
        yield from check_names(place, habits[machine], places)
    reach = check_reach(places)
    yield from (Finding(WARN, message) for message in reach.detours)
    for message in reach.blocked.values():
        yield Finding(FAIL, message.replace("net.subnet", "--subnet"))
    if places[0] not in reach.blocked:
        yield from check_links([place for place in places if place not in reach.blocked])
    if not reach.blocked:
        yield check_job(places)


def _habits(machine: Machine, names: Sequence[str]) -> Habits:
    return Habits(**ask(machine.host, "eddl.cluster.doctor.habits", *names))
