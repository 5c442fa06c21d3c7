"""The `net` settings: each node's link."""

from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network
from typing import Any, NamedTuple

from eddl.config.values import require_numbers, require_records
from eddl.errors import BadInput, require
from eddl.limits import choice, number, require_limits


class RateChange(NamedTuple):
    """A link's new rate, from some time on."""

    at: float  # seconds into training
    mbps: float
    rank: int | None = None  # None for every node


@dataclass
class NetSettings:
    """The `net` settings."""

    mbps: Any = None
    """The rate of each node's link: one number, or a list that starts with the leader's. Unset,
    links are not shaped."""
    duplex: str = choice("full", ("full", "half"))
    """Whether each direction has the whole rate, or both share it."""
    medium: str = choice("switched", ("switched", "shared"))
    """Whether each node has its own link, or all share one channel, as on Wi-Fi."""
    latency_ms: float = number(0.0, least=0)
    """The latency between any two nodes, one way."""
    loss: float = number(0.0, least=0, below=1, hint="Write 1% as 0.01.")
    """The share of packets that are lost."""
    changes: list[Any] = field(default_factory=list)
    """New rates during the run, such as `[{at:30,mbps:10,rank:0}]`. With no `rank`, every node's
    link changes."""
    interface: str | None = None
    """With `cluster=hosts`, the interface to use and to shape."""
    subnet: str | None = None
    """With `cluster=hosts`, the subnet of that interface, such as 192.168.1.0/24."""
    delay_ms: float = number(0.0, least=0)
    """EDDL itself holds each message back this long. It works on any cluster, without netem."""
    sends: str = choice("serial", ("serial", "concurrent"))
    """Whether a node sends its models one at a time, or to all receivers at once, as the paper's
    leader does with a thread for each worker."""
    name: str = "none"
    """The preset's name. Choose it with `net=`."""

    def __post_init__(self) -> None:
        require_limits(self, "net.")
        require_records("net.changes", self.changes, {"at", "mbps"}, "{at:30,mbps:10,rank:0}")
        require(all(each.mbps for each in self.schedule()), "net.changes needs mbps above 0.")
        require(
            self.mbps is not None or not (self.changes or self.medium == "shared"),
            "net.changes and net.medium=shared need a rate to start from. Add net.mbps=100.",
        )
        by_node = isinstance(self.mbps, list) or any("rank" in each for each in self.changes)
        require(
            self.medium != "shared" or not by_node,
            "net.medium=shared is one channel, so give it one rate, not one for each node.",
        )
        try:
            IPv4Network(self.subnet or "0.0.0.0/0")
        except ValueError as error:
            raise BadInput(f"net.subnet={self.subnet} must look like 192.168.1.0/24.") from error

    def require_fit(self, nodes: int) -> None:
        require_numbers("net.mbps", self.mbps, nodes, "the leader's, then one a worker")
        for change in self.schedule():
            require(
                (change.rank or 0) < nodes,
                f"net.changes names rank {change.rank}, but the ranks are 0 to {nodes - 1}.",
            )

    def rate_of(self, rank: int) -> float | None:
        """In Mbps, before any change. A host that joins is like the last."""
        mbps = self.mbps[: rank + 1][-1] if isinstance(self.mbps, list) else self.mbps
        return None if mbps is None else float(mbps)

    def slowed(self, factor: float) -> "NetSettings":
        """The links on which everything takes that many times as long."""
        mbps = self.mbps
        return replace(
            self,
            mbps=[each / factor for each in mbps]
            if isinstance(mbps, list)
            else mbps and mbps / factor,
            latency_ms=self.latency_ms * factor,
            changes=[{**each, "mbps": each["mbps"] / factor} for each in self.changes],
        )

    def schedule(self) -> list[RateChange]:
        return sorted((RateChange(**each) for each in self.changes), key=lambda each: each.at)
