"""The simulated machines, each with a process and its port.

Arithmetic is done at once, and its result is held back until it is due.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import TypeVar

from eddl.codecs.wire import WireFormat
from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.devices.workload import Workload
from eddl.nn import Model
from eddl.node.compression import Origin
from eddl.node.held_out import HeldOut
from eddl.node.ledger import Holdings
from eddl.node.messages import Gone, Message
from eddl.node.node import NodeContext
from eddl.node.port import BULK_BYTES, Device, Outbox, Role
from eddl.protocols import Rank
from eddl.runtimes.clock import Clock, Needed
from eddl.runtimes.pace import Pace
from eddl.runtimes.polling import nap_seconds, transfer_nap_seconds
from eddl.runtimes.processor import SENDING_COPIES, Lane, processor_for
from eddl.runtimes.recovery import ranks_of, workers_of
from eddl.runtimes.sim.network import Network


class Process:
    """A simulated process. It runs a callback, puts it off while frozen, or drops it if dead."""

    def __init__(self, execute: Callable[[Callable[[], None]], None]) -> None:
        self._execute = execute
        self.is_dead = False
        self.freezes = 0
        self._put_off: list[Callable[[], None]] = []

    def run(self, callback: Callable[[], None]) -> None:
        if self.freezes:
            self._put_off.append(callback)
        elif not self.is_dead:
            self._execute(callback)

    def thaw(self) -> None:
        self.freezes -= 1
        put_off, self._put_off = self._put_off, []
        for callback in put_off:
            self.run(callback)


T = TypeVar("T")

NOTICE_SECONDS = 0.1  # from a kill until MPI reports it


class SimPort:
    """A rank's port in virtual time."""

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
        self.traffic_bytes = self.bytes_up = self.bytes_down = 0
        self._ports = ports
        self._clock = clock
        self._network = network
        self._pace, self._active_at = pace, -inf
        self._processor = processor_for(pace, self.now, self.after)
        self._hollow_bytes = hollow_bytes
        self.boot(rank)

    def boot(self, node: int) -> None:
        """Become a new process, on this node of the network."""
        self.node = node
        self.process = Process(self._processor.run)
        self._has_seen_death = False
        self._outbox = Outbox(self, self._transmit, self._network.settings.sends == "serial")

    def attach(self, node: Role, wire: WireFormat[Message]) -> None:
        self._receiver, self.wire = node, wire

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
        return self._processor.busy_seconds

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        """As under ULFM, a death anywhere in the job makes this fail."""
        if not (groups and self._has_seen_death):
            self.after(0, then)

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self.after(0, partial(self._deliver, to, message))
        else:
            self._outbox.put(to, message, 0 if message.is_control else self.size(message))

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._clock.after(seconds, partial(self.process.run, then), needed)

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        task = self._processor.begin(Lane.TRAINING, samples)
        result = task.run(work)
        self._processor.end(task, lambda: then(result, task.seconds))

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        task = self._processor.begin(Lane.AGGREGATION, updates)
        self._processor.end(task, partial(then, task.run(work)))

    def size(self, message: Message) -> int:
        return self.wire.size(message) + self._hollow_bytes * self.wire.carries_model(message)

    def _transmit(self, to: int, message: Message) -> None:
        # A run that only keeps time has no values for the encoding to get wrong.
        copy = message if self._hollow_bytes else self.wire.decode(self.wire.encode(message))
        size = 0 if message.is_control else self.size(message)
        self._processor.carry(SENDING_COPIES * size, partial(self._depart, to, copy, size))

    def _depart(self, to: int, message: Message, size: int) -> None:
        target, self._active_at = self._ports[to], self.now()
        receipt = self._at_next_poll(partial(self._outbox.receipt, to), is_transfer=True)
        arrived = partial(target._arrived, self, message, size, receipt)
        arrive = target._at_next_poll(arrived, is_transfer=size >= BULK_BYTES, is_news=True)
        self.traffic_bytes += size
        if message.is_control:
            self._signal(target, arrive)
        else:
            self._network.transfer(self.node, target.node, size, arrive)

    def _at_next_poll(
        self, then: Callable[[], None], is_transfer: bool, is_news: bool = False
    ) -> Callable[[], None]:
        """With rates, a message's start is noticed half a nap late, and so is a long one's end."""
        process, began = self.process, self.now()
        if not self._pace.has_rates:
            return partial(process.run, then)
        start = nap_seconds(began - self._active_at) * is_news

        def notice() -> None:
            end = transfer_nap_seconds(self.now() - began) * is_transfer
            self._active_at = self.now()
            self._clock.after((start + end) / 2, partial(process.run, then))

        return notice

    def _signal(self, target: "SimPort", arrive: Callable[[], None]) -> None:
        self._network.signal(self.node, target.node, arrive)

    def _arrived(
        self, source: "SimPort", message: Message, size: int, receipt: Callable[[], None]
    ) -> None:
        self.traffic_bytes += size
        if size >= BULK_BYTES:
            self._signal(source, receipt)
        self._processor.carry(size, partial(self._deliver, source.rank, message))

    def _bury(self, rank: int) -> None:
        self._has_seen_death = True
        self._outbox.forget(rank)
        self._deliver(rank, Gone())

    def _deliver(self, source: int, message: Message) -> None:
        self._receiver.receive(source, message)


class SimCluster:
    """A clock, a network, and a rank on each of its machines."""

    def __init__(
        self,
        config: Config,
        model: Model,
        schema: Schema,
        entries: Entries | Mapping[int, Entries],
        workload: Workload,
        unpaced_step_ms: float = 0.0,
        holdings: Holdings | None = None,
        held_out: Mapping[int, HeldOut] | None = None,
    ) -> None:
        """Nodes compute in turn, so they share `model`. Messages weigh as the workload's does."""
        count, parameters = config.schedule().last_rank + 1, workload.parameters
        self.clock = Clock()
        self.network = Network(config.net, count, self.clock)
        self.ports: list[SimPort] = []
        self._config = config
        self._entries = entries  # the same for all, or each rank's own
        self._held_out = held_out or {}
        origin = Origin(model.initial_weights(config.seed)) if config.method.is_coded else None
        self._context = partial(
            NodeContext,
            config,
            model,
            schema,
            model_bytes=4 * parameters,
            holdings=holdings,
            origin=origin,
        )
        for rank in range(count):
            pace = Pace(config, rank, workload, unpaced_step_ms)
            hollow_bytes = 4 * (parameters - model.size)
            self.ports.append(
                SimPort(rank, self.ports, self.clock, self.network, pace, hollow_bytes)
            )
        self.boot(range(config.workers + 1))

    def _entries_of(self, rank: int) -> Entries:
        if isinstance(self._entries, Entries):
            return self._entries
        return self._entries.get(rank) or next(iter(self._entries.values())).none()

    def halt(self) -> None:
        self.network.drop_all()
        for port in self.ports:
            port.process.is_dead = True

    def boot(self, hosts: Sequence[int]) -> None:
        self.halt()
        self.hosts, self.ranks = list(hosts), ranks_of(hosts)
        self.workers = workers_of(self.ranks, self._config)
        self.up: list[Rank] = []  # rank 0's first
        for host, rank in zip(hosts, self.ranks, strict=True):
            self.ports[rank].boot(host)
            context = self._context(
                self._entries_of(rank), self.workers, held_out=self._held_out.get(rank)
            )
            self.up.append(Rank(self.ports[rank], context))
