"""A simulated node's port. Arithmetic is done at once, and its result is held back until due."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from eddl.roles.messages import WIRE, Gone, Message, Upkeep, carries_model
from eddl.roles.port import Device, Role
from eddl.runtimes.agenda import Needed
from eddl.runtimes.outbox import BULK_BYTES, Outbox
from eddl.runtimes.pace import Pace
from eddl.runtimes.sim.clock import Clock
from eddl.runtimes.sim.network import Network
from eddl.runtimes.sim.process import Process

T = TypeVar("T")

NOTICE_SECONDS = 0.1  # from a kill until MPI reports it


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
        self.device: Device = pace
        self.traffic_bytes = 0
        self._cpu_seconds = 0.0
        self._ports = ports
        self._clock = clock
        self._network = network
        self._pace = pace
        self._hollow_bytes = hollow_bytes
        self.boot(rank)

    def boot(self, node: int) -> None:
        """Become a new process, on this node of the network."""
        self.node = node
        self.process = Process()
        self._has_seen_death = False
        self.roles: list[Role] = []
        self._outbox = Outbox(self, self._transmit)

    def kill(self) -> None:
        """As under ULFM, the others soon learn of it."""
        self.process.is_dead = True
        for port in self._ports:
            notice = partial(port.process.run, partial(port._bury, self.rank))
            self._clock.after(NOTICE_SECONDS, partial(self._signal, port, notice))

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
        """As under ULFM, a death anywhere in the job makes this fail."""
        if not (groups and self._has_seen_death):
            self.after(0, then)

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self.after(0, partial(self._deliver, to, message))
        else:
            self._outbox.put(to, message, self._size(message))

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._clock.after(seconds, partial(self.process.run, then), needed)

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        seconds = self._pace.training_seconds(samples, self.now())
        self._cpu_seconds += seconds
        self.after(seconds, partial(then, work(), seconds))

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        self.after(self._pace.aggregation_wait(updates, self.now()), partial(then, work()))

    def _size(self, message: Message) -> int:
        return WIRE.size(message) + self._hollow_bytes * carries_model(message)

    def _transmit(self, to: int, message: Message) -> None:
        target, size = self._ports[to], self._size(message)
        copy = WIRE.decode(WIRE.encode(message))
        receipt = partial(self.process.run, partial(self._outbox.receipt, to))
        arrive = partial(target.process.run, partial(target._arrived, self, copy, size, receipt))
        if isinstance(message, Upkeep):
            self._signal(target, arrive)
        else:
            self.traffic_bytes += size
            self._network.transfer(self.node, target.node, size, arrive)

    def _signal(self, target: "SimPort", arrive: Callable[[], None]) -> None:
        self._network.signal(self.node, target.node, arrive)

    def _arrived(
        self, source: "SimPort", message: Message, size: int, receipt: Callable[[], None]
    ) -> None:
        self.traffic_bytes += 0 if isinstance(message, Upkeep) else size
        if size >= BULK_BYTES:
            self._signal(source, receipt)
        self._deliver(source.rank, message)

    def _bury(self, rank: int) -> None:
        self._has_seen_death = True
        self._outbox.forget(rank)
        self._deliver(rank, Gone())

    def _deliver(self, source: int, message: Message) -> None:
        for role in self.roles:
            role.receive(source, message)
