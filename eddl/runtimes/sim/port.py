"""A simulated node's port. Arithmetic is done at once, and its result is held back until due."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from eddl.roles.messages import WIRE, Message, carries_model
from eddl.roles.port import Role
from eddl.runtimes.outbox import BULK_BYTES, Outbox
from eddl.runtimes.pace import Pace
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network

T = TypeVar("T")


class SimPort:
    def __init__(
        self,
        rank: int,
        ports: Sequence["SimPort"],
        clock: Clock,
        network: Network,
        pace: Pace,
        hollow_bytes: int,
    ) -> None:
        """`hollow_bytes` is what a model would add to a message, in a run that has no weights."""
        self.rank = rank
        self.roles: list[Role] = []
        self.traffic_bytes = 0
        self._cpu_seconds = 0.0
        self._ports = ports
        self._clock = clock
        self._network = network
        self._pace = pace
        self._hollow_bytes = hollow_bytes
        self._outbox = Outbox(self, self._transmit)

    def now(self) -> float:
        return self._clock.now

    def set_clock(self, seconds: float) -> None:
        self._clock.now = seconds

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        yield

    def cpu_seconds(self) -> float:
        return self._cpu_seconds

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        self.after(0, then)

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self.after(0, partial(self._deliver, to, message))
        else:
            self._outbox.put(to, message, self._size(message))

    def after(self, seconds: float, then: Callable[[], None]) -> None:
        self._clock.after(seconds, then)

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        seconds = self._pace.training_seconds(samples, self.now())
        self._cpu_seconds += seconds
        self.after(seconds, partial(then, work(), seconds))

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        self.after(self._pace.aggregation_wait(updates, self.now()), partial(then, work()))

    def _size(self, message: Message) -> int:
        return WIRE.size(message) + self._hollow_bytes * carries_model(message)

    def _transmit(self, to: int, message: Message) -> None:
        size = self._size(message)
        self.traffic_bytes += size
        arrive = partial(
            self._ports[to]._arrived, self.rank, WIRE.decode(WIRE.encode(message)), size
        )
        self._network.transfer(self.rank, to, size, arrive)

    def _arrived(self, source: int, message: Message, size: int) -> None:
        self.traffic_bytes += size
        if size >= BULK_BYTES:
            receipt = partial(self._ports[source]._outbox.receipt, self.rank)
            self.after(self._network.latency_seconds, receipt)
        self._deliver(source, message)

    def _deliver(self, source: int, message: Message) -> None:
        for role in self.roles:
            role.receive(source, message)
