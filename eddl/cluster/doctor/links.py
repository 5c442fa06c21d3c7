"""Measure each host's link to the leader, one at a time, so that none competes with another."""

from collections.abc import Iterator, Sequence

from eddl.cluster.doctor.finding import OK, Finding
from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.remote import Call, ask

STREAM = "eddl.cluster.doctor.stream"


def check_links(places: Sequence[Place]) -> Iterator[Finding]:
    leader, *others = places
    with Call(leader.host, STREAM, "receive", leader.port.address) as receiver:
        port = str(receiver.answer())
        for place in others:
            ask(place.host, STREAM, "send", leader.port.address, port)
            yield Finding(
                OK,
                f"{place.host.name}: {receiver.answer():,.1f} Mbps to {leader.host.name}, from "
                f"{place.port.interface} {place.port.address}",
            )
