"""The network between the hosts: choose an interface on each, and check that they all connect.

Left to itself MPI tries every interface, and hangs on some.
"""

import json
import platform
import socket
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network
from typing import NamedTuple

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.remote import MOST_AT_ONCE, Call, answers_of, is_local
from eddl.cluster.hosts.survey import Machine, addresses
from eddl.cluster.processes import tell
from eddl.errors import BadInput, require

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Nic:
    """The interface by which a machine joins the cluster's network."""

    interface: str
    address: str
    subnet: str


LOOPBACK = Nic("lo", "127.0.0.1", "127.0.0.0/8")


@dataclass(frozen=True)
class Place:
    """A host's part in a run. One with no slots only runs mpirun."""

    host: Host
    nic: Nic
    folder: str

    @property
    def name(self) -> str:
        return platform.node() if is_local(self.host) else self.host.name


def choose_places(
    machines: Sequence[Machine], interface: str | None = None, subnet: str | None = None
) -> list[Place]:
    """With no choice made, the subnet that all are on. Among several, the one that ssh used."""
    if interface or subnet:
        return _places(machines, interface, subnet)
    choices, obstacles = [], []
    for candidate in dict.fromkeys(nic.subnet for nic in nics_of(machines[0])):
        try:
            choices.append(_places(machines, None, candidate))
        except BadInput as error:
            obstacles.append(str(error))
    if not choices and len(machines) == 1:
        return [Place(machines[0].host, LOOPBACK, machines[0].facts.folder)]
    if not choices:
        raise BadInput(next(iter(obstacles), f"{machines[0].name}: it has no IPv4 address."))
    arrivals = {machine.facts.ssh_address for machine in machines}
    return max(choices, key=lambda places: sum(each.nic.address in arrivals for each in places))


def nics_of(machine: Machine) -> list[Nic]:
    return [
        Nic(interface, str(address.ip), str(address.network))
        for interface, addresses in machine.facts.addresses.items()
        for address in map(IPv4Interface, addresses)
    ]


def _places(machines: Sequence[Machine], interface: str | None, subnet: str | None) -> list[Place]:
    owners: dict[str, Machine] = {}
    places = []
    for machine in machines:
        nic = _nic(machine, interface, subnet)
        owner = owners.setdefault(nic.address, machine)
        require(
            owner is machine,
            f"{machine.name}: its {nic.interface} has the address {nic.address}, as has "
            f"{owner.name}, so it does not join them. Set net.subnet to the network that does.",
        )
        places.append(Place(machine.host, nic, machine.facts.folder))
    return places


def _nic(machine: Machine, interface: str | None, subnet: str | None) -> Nic:
    nics, network = nics_of(machine), IPv4Network(subnet or "0.0.0.0/0")
    fitting = [
        nic
        for nic in nics
        if interface in (None, nic.interface) and IPv4Interface(nic.address).ip in network
    ]
    wanted = " in ".join(filter(None, (interface, subnet)))
    own = ", ".join(f"{nic.interface} {nic.address}" for nic in nics) or "none"
    require(
        fitting,
        f"{machine.name}: it has no address on {wanted} (it has {own}). Connect it, or set "
        "net.subnet to a network that covers every host and the machine that starts the run.",
    )
    nic = max(fitting, key=lambda nic: nic.address == machine.facts.ssh_address)
    return Nic(nic.interface, nic.address, subnet or nic.subnet)


class Failure(NamedTuple):
    """A connection that could not be made."""

    source: Place
    target: Place
    reason: str

    @property
    def ends(self) -> tuple[Place, Place]:
        return self.source, self.target


class Reachability(NamedTuple):
    """Which hosts cannot connect. A message starts with a host's name and ends with the remedy."""

    blocked: dict[Place, str]  # without these hosts, all others reach each other
    leader_is_affected: bool
    detours: list[str]  # of hosts whose traffic leaves by another interface than the chosen one


def check_reach(places: Sequence[Place]) -> Reachability:
    """Have every host open a TCP connection to every other, as MPI will."""
    if len(places) < 2:
        return Reachability({}, False, [])
    with ExitStack() as stack:
        calls = [
            stack.enter_context(Call(place.host, _listen_and_connect, place.nic.address))
            for place in places
        ]
        listeners = answers_of(calls)
        for call in calls:
            call.send(listeners)
        results = answers_of(calls)
    failures, detours = [], {}
    for source, row in zip(places, results, strict=True):
        for target, (reason, interface) in zip(places, row, strict=True):
            # A machine with no slots only runs mpirun, which the others connect to.
            if target is source or not source.host.slots:
                continue
            if reason:
                failures.append(Failure(source, target, reason))
            elif interface not in (None, source.nic.interface):
                detours[source] = _describe_detour(source, interface)
    essential = any(
        place is places[0] or not place.host.slots for each in failures for place in each.ends
    )
    return Reachability(_blame(failures, places), essential, list(detours.values()))


def _blame(failures: list[Failure], places: Sequence[Place]) -> dict[Place, str]:
    """The host in the most failures comes first, so that one firewall gives one message."""
    blocked = {}
    while failures:
        counts = Counter(place for each in failures for place in each.ends)
        worst = max(reversed(places), key=lambda place: (counts[place], not is_local(place.host)))
        blocked[worst] = _describe(worst, [each for each in failures if worst in each.ends])
        failures = [each for each in failures if worst not in each.ends]
    return blocked


def _describe(place: Place, failures: Sequence[Failure]) -> str:
    if inward := [each for each in failures if each.target is place]:
        names = ", ".join(each.source.host.name for each in inward)
        symptom = f"{names} cannot connect to it at {place.nic.address} ({inward[0].reason})"
    else:
        names = ", ".join(f"{to.host.name} at {to.nic.address}" for _, to, _ in failures)
        symptom = f"it cannot connect to {names} ({failures[0].reason})"
    return (
        f"{place.host.name}: {symptom}. MPI uses any TCP port between any two hosts, so let "
        f"{place.nic.subnet} through their firewalls, check their routes and any Wi-Fi client "
        "isolation, or choose another net.subnet."
    )


def _describe_detour(place: Place, interface: str) -> str:
    return (
        f"{place.host.name}: its routes send the cluster's traffic through {interface}, not "
        f"{place.nic.interface}. Give the route of {place.nic.interface} the lower metric, or "
        f"run 'sudo ip link set {interface} down' there."
    )


def _listen_and_connect(address: str) -> None:
    """On a host. The kernel completes the others' connections, so none need be accepted."""
    with socket.create_server((address, 0), backlog=socket.SOMAXCONN) as server:
        tell(server.getsockname())
        if line := sys.stdin.readline():
            with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
                tell(list(pool.map(_connect, json.loads(line))))
        sys.stdin.read()


def _connect(listener: tuple[str, int]) -> tuple[str | None, str | None]:
    """Why it fails, or else the interface that the kernel chose for it."""
    try:
        with socket.create_connection(listener, CONNECT_SECONDS) as connection:
            own = f"{connection.getsockname()[0]}/"
    except OSError as error:
        return error.strerror or f"no answer in {CONNECT_SECONDS} s", None
    owners = (name for name, held in addresses().items() for each in held if each.startswith(own))
    return None, next(owners, None)
