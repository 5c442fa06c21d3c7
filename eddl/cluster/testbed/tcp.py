"""TCP's settings in the nodes, so that a transfer takes its wire time whatever the host's are."""

from math import ceil

from eddl.cluster.shaping import FRAME_BYTES, MOST_SEGMENTS
from eddl.config.net import NetSettings

SYSCTLS = {
    # The one that every kernel has and lets every user choose. The queues see to fairness.
    "ipv4/tcp_congestion_control": "reno",
    "ipv4/tcp_slow_start_after_idle": "0",
    "ipv4/tcp_no_metrics_save": "1",
    # Room for what a fast link carries while a rank sleeps between two polls.
    "ipv4/tcp_rmem": "4096 1048576 6291456",
    "ipv4/tcp_wmem": "4096 1048576 4194304",
    "ipv6/conf/default/disable_ipv6": "1",
    "bridge/bridge-nf-call-iptables": "0",
}

PACKET_SECONDS = 0.001
WINDOW_SECONDS = 0.008
LEAST_WINDOW = 10


def segments_per_packet(net: NetSettings, nodes: int) -> int:
    """Offload saves the host's cores, but a queue passes, and netem drops, a packet whole."""
    if net.loss:
        return 1
    rates = _rates(net, nodes)
    fitting = _frames(min(rates), PACKET_SECONDS) if rates else MOST_SEGMENTS
    return min(max(2, fitting), MOST_SEGMENTS)


def window_segments(net: NetSettings, nodes: int) -> int | None:
    """A congestion window that fills the fastest link, yet keeps the queues short and lossless."""
    if not (rates := _rates(net, nodes)):
        return None
    return max(LEAST_WINDOW, _frames(max(rates), WINDOW_SECONDS + 2 * net.latency_ms / 1000))


def _rates(net: NetSettings, nodes: int) -> list[float]:
    first = filter(None, map(net.rate_of, range(nodes)))
    return [*first, *(change.mbps for change in net.schedule())]


def _frames(mbps: float, seconds: float) -> int:
    return ceil(mbps * 1e6 / 8 * seconds / FRAME_BYTES)
