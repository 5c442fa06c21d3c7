"""Join each node to a bridge by a veth pair, and put the queues on the bridge's side."""

from functools import partial

from eddl.cluster import shaping
from eddl.cluster.testbed import tcp
from eddl.cluster.testbed.iproute import Refused, batch
from eddl.cluster.testbed.nodes import INTERFACE, SUBNET, SWITCH, address_of, name_of
from eddl.config.net import NetSettings
from eddl.errors import BadInput

BRIDGE = "bridge0"
CHANNEL = "channel"  # the one queue of a shared medium


def port_of(node: int) -> str:
    return f"port{node}"


def queues_of(net: NetSettings, node: int) -> list[str]:
    """The devices that hold a node's rate. The first is an ifb that takes what the node sends."""
    if net.mbps is None:
        return []
    if net.medium == "shared":
        return [CHANNEL]
    return [f"link{node}"] if net.duplex == "half" else [f"link{node}", port_of(node)]


def wire(net: NetSettings, nodes: int) -> None:
    batch("ip", SWITCH, _devices(net, nodes))
    for node in range(nodes):
        batch("ip", name_of(node), _interface(net, node, nodes))
        _root_queue(net, node)
    batch("tc", SWITCH, (line for node in range(nodes) for line in _shape(net, node, nodes)))


def _devices(net: NetSettings, nodes: int) -> list[str]:
    up = f"up txqueuelen {shaping.LANE_PACKETS}"
    ifbs = {name for node in range(nodes) for name in queues_of(net, node)[:1]}
    return [
        f"link add {BRIDGE} up type bridge mcast_snooping 0",
        *(f"link add {name} {up} type ifb" for name in sorted(ifbs)),
        *(
            f"link add {port_of(node)} {up} master {BRIDGE} type veth "
            f"peer name {INTERFACE} address {_mac_of(node)} netns {name_of(node)}"
            for node in range(nodes)
        ),
    ]


def _interface(net: NetSettings, node: int, nodes: int) -> list[str]:
    window = tcp.window_segments(net, nodes)
    limit = f"cwnd lock {window}" if window else ""
    return [
        "link set lo up",
        f"link set {INTERFACE} up gso_max_segs {tcp.segments_per_packet(net, nodes)}",
        f"address add {address_of(node)}/24 dev {INTERFACE} noprefixroute",
        f"route add {SUBNET} dev {INTERFACE} {limit}",
        # All namespaces share one table of 1,024 learnt neighbours, which 33 nodes overflow.
        *(
            f"neighbour add {address_of(peer)} lladdr {_mac_of(peer)} dev {INTERFACE} nud permanent"
            for peer in range(nodes)
            if peer != node
        ),
    ]


def _root_queue(net: NetSettings, node: int) -> None:
    """Every packet leaves a node once, so it is counted, delayed or lost here."""
    if not (net.latency_ms or net.loss):
        batch("tc", name_of(node), [_counter(INTERFACE)])
        return
    try:
        batch("tc", name_of(node), [shaping.impair(INTERFACE, net.latency_ms, net.loss)])
    except Refused as error:
        raise BadInput(
            f"net.latency_ms and net.loss need the kernel's netem, but {error}. Load it with "
            "'sudo modprobe sch_netem', leave them out, or use cluster=sim for latency."
        ) from error


def _shape(net: NetSettings, node: int, nodes: int) -> list[str]:
    port, mbps = port_of(node), net.rate_of(node)
    if mbps is None:
        return [_counter(port)]
    ifb = queues_of(net, node)[0]
    queue = partial(shaping.queue, segments=tcp.segments_per_packet(net, nodes))
    if net.medium == "shared":
        senders = shaping.lanes_from([address_of(each) for each in range(nodes)])
        channel = queue(ifb, mbps, senders) if node == 0 else []
        return [*channel, *shaping.divert(port, ["ingress"], ifb), _counter(port)]
    peers = [address_of(peer) for peer in range(nodes) if peer != node]
    sent, received = shaping.lanes_to(peers), shaping.lanes_from(peers)
    if net.duplex == "half":
        both = queue(ifb, mbps, sent + received)
        return [*both, *shaping.divert(port, ["ingress", "egress"], ifb), _counter(port)]
    return [
        *queue(ifb, mbps, sent),
        *shaping.divert(port, ["ingress"], ifb),
        *queue(port, mbps, received),
    ]


def _counter(device: str) -> str:
    """A veth has no queue of its own, and so no statistics in tc."""
    return f"qdisc add dev {device} root pfifo limit {shaping.LANE_PACKETS}"


def _mac_of(node: int) -> str:
    return f"02:00:00:00:00:{node + 1:02x}"
