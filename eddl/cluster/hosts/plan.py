"""The commands that shape a host's link, each with the one that undoes it.

The queues sit on ifb devices of EDDL's own, so the real interface keeps its settings.
"""

from collections.abc import Sequence
from typing import NamedTuple

from eddl.cluster import shaping
from eddl.cluster.hosts.network import Place
from eddl.config.net import NetSettings
from eddl.errors import require

QUEUES = {
    "full": {"eddl-out": ["egress"], "eddl-in": ["ingress"]},
    "half": {"eddl-both": ["egress", "ingress"]},
}


class Step(NamedTuple):
    program: str
    lines: list[str]
    undo: str | None = None


def plan_shaping(net: NetSettings, places: Sequence[Place]) -> dict[Place, list[Step]]:
    if not (net.mbps or net.latency_ms or net.loss):
        return {}
    places = [place for place in places if place.host.slots]
    require(
        len(places) > 1,
        "All ranks are on one host, so there is no link to shape. Use cluster=testbed.",
    )
    plans, first = {}, 0
    for place in places:
        rates = {net.rate_of(first + slot) for slot in range(place.host.slots)}
        require(
            len(rates) == 1,
            f"The ranks on {place.host.name} share one link. Give them one rate in net.mbps.",
        )
        peers = [peer.port.address for peer in places if peer is not place]
        plans[place] = _steps(net, rates.pop(), place.port.interface, peers)
        first += place.host.slots
    return plans


def _steps(net: NetSettings, mbps: float | None, interface: str, peers: list[str]) -> list[Step]:
    steps = []
    if net.latency_ms or net.loss:
        impair = shaping.impair(interface, net.latency_ms, net.loss)
        steps.append(Step("tc", [impair], f"qdisc del dev {interface} root"))
    if mbps is None:
        return steps
    lanes = {"egress": shaping.lanes_to(peers), "ingress": shaping.lanes_from(peers)}
    filters = []
    for ifb, directions in QUEUES[net.duplex].items():
        device = f"link add {ifb} up txqueuelen {shaping.LANE_PACKETS} type ifb"
        own_lanes = [lane for direction in directions for lane in lanes[direction]]
        steps.append(Step("ip", [device], f"link del {ifb}"))
        steps.append(Step("tc", shaping.queue(ifb, mbps, own_lanes)))
        hook, *redirects = shaping.divert(interface, directions, ifb)
        filters += redirects
    # Undone in reverse: traffic that is sent to a deleted ifb would be lost, and the host with it.
    return [*steps, Step("tc", [hook], f"qdisc del dev {interface} clsact"), Step("tc", filters)]
