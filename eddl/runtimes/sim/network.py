"""Links as fluid: flows share each link max-min fairly, as TCP connections roughly do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from eddl.config.net import NetSettings, RateChange
from eddl.devices.relay import WIRE_BYTES_PER_BYTE
from eddl.runtimes.clock import Clock

SIMULTANEOUS_SECONDS = 1e-9

Link = tuple[int, Hashable]  # a node, and a direction unless both share the rate


@dataclass(eq=False)
class Flow:
    """A message on its way."""

    links: tuple[Link, ...]
    bits: float  # still to go
    arrive: Callable[[], None]
    bits_per_second: float = 0.0


class Network:
    """The simulated links, with their rates, cuts and counters."""

    def __init__(self, settings: NetSettings, nodes: int, clock: Clock) -> None:
        self.latency_seconds = settings.latency_ms / 1000
        self.settings = settings
        self._clock = clock
        self._mbps = [settings.rate_of(rank) or 0.0 for rank in range(nodes)]
        self._counters = [{"sent_bytes": 0, "received_bytes": 0} for _ in range(nodes)]
        self._flows: list[Flow] = []
        self._settled_at = 0.0
        self._cuts: Counter[int] = Counter()
        self._held: list[Callable[[], None]] = []
        self._plan = 0  # a callback of an older plan does nothing

    def transfer(self, source: int, target: int, size: int, arrive: Callable[[], None]) -> None:
        arrive = partial(self._arrive, source, target, arrive)
        wire_bytes = round(size * WIRE_BYTES_PER_BYTE)
        self._counters[source]["sent_bytes"] += wire_bytes
        self._counters[target]["received_bytes"] += wire_bytes
        if self.settings.mbps is None:
            self._clock.after(self.latency_seconds, arrive)
        else:
            self._flows.append(Flow(self._route(source, target), wire_bytes * 8, arrive))
            self._replan_in(0)

    def signal(self, source: int, target: int, arrive: Callable[[], None]) -> None:
        """A few bytes, which take no share of any link."""
        self._clock.after(self.latency_seconds, partial(self._arrive, source, target, arrive))

    def cut(self, node: int) -> None:
        """As under TCP, nothing is lost: it arrives once the link is back."""
        self._cuts[node] += 1

    def mend(self, node: int) -> None:
        self._cuts[node] -= 1
        held, self._held = self._held, []
        for arrive in held:
            self._clock.after(0, arrive)

    @property
    def is_idle(self) -> bool:
        return not self._flows

    def is_cut(self, node: int) -> bool:
        return self._cuts[node] > 0

    def drop_all(self) -> None:
        self._flows, self._held = [], []

    def _arrive(self, source: int, target: int, arrive: Callable[[], None]) -> None:
        if self._cuts[source] or self._cuts[target]:
            self._held.append(partial(self._arrive, source, target, arrive))
        else:
            arrive()

    def set_rate(self, change: RateChange) -> None:
        for rank in range(len(self._mbps)) if change.rank is None else [change.rank]:
            self._mbps[rank] = change.mbps
        self._replan_in(0)

    def counters(self) -> list[dict[str, int]]:
        return [dict(node) for node in self._counters]

    def _route(self, source: int, target: int) -> tuple[Link, ...]:
        if self.settings.medium == "shared":
            return ((0, None),)
        if self.settings.duplex == "half":
            return (source, None), (target, None)
        return (source, "out"), (target, "in")

    def _replan_in(self, seconds: float) -> None:
        self._plan += 1
        self._clock.after(seconds, partial(self._replan, self._plan))

    def _replan(self, plan: int) -> None:
        if plan != self._plan:
            return
        elapsed, self._settled_at = self._clock.now - self._settled_at, self._clock.now
        flows, self._flows = self._flows, []
        for flow in flows:
            flow.bits -= flow.bits_per_second * elapsed
            if flow.bits > flow.bits_per_second * SIMULTANEOUS_SECONDS + 1e-3:
                self._flows.append(flow)
            else:
                self._clock.after(self.latency_seconds, flow.arrive)
        if self._flows:
            self._share_out()
            self._replan_in(min(flow.bits / flow.bits_per_second for flow in self._flows))

    def _share_out(self) -> None:
        """Progressive filling: fix the flows of the tightest link, then those of the next."""
        users: dict[Link, dict[Flow, None]] = defaultdict(dict)  # ordered, so that runs repeat
        for flow in self._flows:
            for link in flow.links:
                users[link][flow] = None
        spare = {link: self._mbps[link[0]] * 1e6 for link in users}
        while users:
            tightest = min(users, key=lambda link: spare[link] / len(users[link]))
            share = spare[tightest] / len(users[tightest])
            for flow in list(users[tightest]):
                flow.bits_per_second = share
                for link in flow.links:
                    spare[link] -= share
                    del users[link][flow]
                    if not users[link]:
                        del users[link]
