"""Have every host open a TCP connection to every other, as MPI will, and name those that cannot."""

import json
import socket
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from eddl.cluster.hosts.facts import addresses
from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.remote import Call, serve, tell
from eddl.cluster.hosts.ssh import is_local
from eddl.cluster.hosts.survey import MOST_AT_ONCE, in_parallel
from eddl.errors import EddlError

CONNECT_SECONDS = 10


class Failure(NamedTuple):
    source: Place
    target: Place
    reason: str


class Reach(NamedTuple):
    """Each message starts with a host's name and ends with the cure."""

    blocked: dict[Place, str]  # without these hosts, all others reach each other
    leader_is_affected: bool
    detours: list[str]  # of hosts whose traffic leaves by another interface than the chosen one


def check_reach(places: Sequence[Place]) -> Reach:
    if len(places) < 2:
        return Reach({}, False, [])
    with ExitStack() as stack:
        calls = [
            stack.enter_context(Call(place.host, "eddl.cluster.hosts.reach", place.port.address))
            for place in places
        ]
        listeners = _answers(calls)
        for call in calls:
            call.send(listeners)
        results = _answers(calls)
    failures, detours = [], {}
    for source, row in zip(places, results, strict=True):
        for target, (reason, interface) in zip(places, row, strict=True):
            # A machine with no slots only runs mpirun, which the others connect to.
            if target is source or not source.host.slots:
                continue
            if reason:
                failures.append(Failure(source, target, reason))
            elif interface not in (None, source.port.interface):
                detours[source] = _describe_detour(source, interface)
    essential = any(
        place is places[0] or not place.host.slots for each in failures for place in each[:2]
    )
    return Reach(_blame(failures, places), essential, list(detours.values()))


def _answers(calls: Sequence[Call]) -> list[Any]:
    answers, failures = in_parallel(Call.answer, calls)
    if failures:
        raise EddlError("\n".join(failures))
    return answers


def _blame(failures: list[Failure], places: Sequence[Place]) -> dict[Place, str]:
    """The host in the most failures comes first, so that one firewall gives one message."""
    blocked = {}
    while failures:
        counts = Counter(place for each in failures for place in (each.source, each.target))
        worst = max(reversed(places), key=lambda place: (counts[place], not is_local(place.host)))
        blocked[worst] = _describe(worst, [each for each in failures if worst in each[:2]])
        failures = [each for each in failures if worst not in each[:2]]
    return blocked


def _describe(place: Place, failures: Sequence[Failure]) -> str:
    if inward := [each for each in failures if each.target is place]:
        names = ", ".join(each.source.host.name for each in inward)
        symptom = f"{names} cannot connect to it at {place.port.address} ({inward[0].reason})"
    else:
        names = ", ".join(f"{to.host.name} at {to.port.address}" for _, to, _ in failures)
        symptom = f"it cannot connect to {names} ({failures[0].reason})"
    return (
        f"{place.host.name}: {symptom}. MPI uses any TCP port between any two hosts, so let "
        f"{place.port.subnet} through their firewalls, check their routes and any Wi-Fi client "
        "isolation, or choose another net.subnet."
    )


def _describe_detour(place: Place, interface: str) -> str:
    return (
        f"{place.host.name}: its routes send the cluster's traffic through {interface}, not "
        f"{place.port.interface}. Give the route of {place.port.interface} the lower metric, or "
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


if __name__ == "__main__":
    serve(_listen_and_connect)
