"""A rank's port: one thread polls MPI and runs the roles, while others do the arithmetic.

A large send advances only while its rank calls into MPI, so the polling thread never computes.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from math import inf
from queue import Empty, Queue
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from eddl.codecs.wire import NOTHING, DamagedFrame, Frame
from eddl.roles.messages import WIRE, Gone, Message, Upkeep, carries_model
from eddl.roles.port import Device, Role
from eddl.runtimes.agenda import Agenda, Needed
from eddl.runtimes.mpi.groups import Groups
from eddl.runtimes.mpi.transfers import Tag, Transfers
from eddl.runtimes.mpi.world import nap_seconds
from eddl.runtimes.outbox import BULK_BYTES, Outbox
from eddl.runtimes.pace import Pace

T = TypeVar("T")

# A transfer needs both ranks to poll, and the next one waits for it, so naps are shorter then.
TRANSFER_NAP_SHARE = 0.2
TRANSFER_NAP_SECONDS = 0.002
LAST_WORDS_SECONDS = 1.0
STUCK_SECONDS = 300.0  # planning a large cluster on a slow board takes long too

Notice = dict[str, Any]  # JSON, but for any bytes under "payload"


def read_notice(frame: Frame) -> Notice:
    text, _, payload = frame.tobytes().partition(b"\0")
    try:
        return {**json.loads(text), "payload": payload}
    except (ValueError, TypeError, RecursionError) as error:
        raise DamagedFrame("it is no JSON object") from error


class MpiPort:
    def __init__(
        self,
        pace: Pace,
        on_notice: Callable[[int, Notice], None],
        ranks: Sequence[int] | None = None,
        device: Device | None = None,
    ) -> None:
        """Every rank makes one, at the same point of its start-up.

        `ranks` has the roles' name for each of MPI's ranks. They differ once a host has gone.
        """
        self._groups = Groups(ranks or range(MPI.COMM_WORLD.size))
        self._transfers = Transfers(self._groups, self._arrived, self._died)
        self.rank = self._groups.world.ranks[MPI.COMM_WORLD.rank]
        self.roles: list[Role] = []
        self.traffic_bytes = 0
        self.device: Device = device or pace
        self.dead = self._transfers.dead
        self._pace = pace
        self._paced_seconds = self._taken_seconds = 0.0
        self._on_notice = on_notice
        self._origin = time.monotonic()
        self._polled_at = inf
        self._agenda = Agenda()
        self._outbox = Outbox(self, self._transmit)
        # Not SimpleQueue: on Python 3.11 its get() can block for ever when a timeout is very short.
        self._callbacks: Queue[Callable[[], None]] = Queue()
        self._closing = self._is_training = False
        # Non-finite values show in the loss and the weights, which gives one message.
        quiet = partial(np.seterr, all="ignore")
        self._trainer = ThreadPoolExecutor(1, "train", quiet)
        self._aggregator = ThreadPoolExecutor(1, "aggregate", quiet)

    def now(self) -> float:
        return time.monotonic() - self._origin

    def set_clock(self, seconds: float) -> None:
        self._origin = time.monotonic() - seconds

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        seconds, self._polled_at = self.now(), inf
        yield
        self.set_clock(seconds)

    def is_stuck(self) -> bool:
        """From any thread: whether a call into MPI, or a role, has not returned."""
        return time.monotonic() - self._polled_at > STUCK_SECONDS

    def cpu_seconds(self) -> float:
        return time.process_time()

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        self._groups.form(groups, self._callbacks.put, then)

    def soon(self, then: Callable[[], None]) -> None:
        """From any thread."""
        self._callbacks.put(then)

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self._callbacks.put(partial(self._deliver, to, message))
        elif to not in self.dead:
            self._outbox.put(to, message, WIRE.size(message))

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._agenda.add(self.now() + seconds, then, needed)

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        began = self.now()
        seconds = self._pace.training_seconds(samples, began)

        self._is_training = not seconds  # polling would take from a step that is not paced

        def trained(result: T) -> None:
            self._is_training = False
            taken = self.now() - began
            self._paced_seconds += seconds
            self._taken_seconds += taken
            then(result, taken)

        def computed(result: T) -> None:
            self.after((slowdown - 1) * (self.now() - began), partial(trained, result))

        slowdown = 1 if seconds else self._pace.slowdown(began)
        self._offload(self._trainer, work, began + seconds, computed if slowdown > 1 else trained)

    @property
    def pace_overrun(self) -> float:
        """The share by which batches took longer than the emulated device would."""
        return self._taken_seconds / self._paced_seconds - 1 if self._paced_seconds else 0.0

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        due = self.now() + self._pace.aggregation_wait(updates, self.now())
        self._offload(self._aggregator, work, due, then)

    def notify(self, to: int, payload: bytes = b"", **notice: Any) -> None:
        frame = np.frombuffer(json.dumps(notice).encode() + b"\0" + payload, np.uint8)
        self._transfers.post(to, Tag.NOTICE, frame, self._groups.world)

    def run(self, until: Callable[[], bool]) -> None:
        while not until():
            self._polled_at = time.monotonic()
            if not (self._transfers.poll() or self._run_due()):
                self._nap()

    def run_for(self, seconds: float, until: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + seconds
        self.run(lambda: until() or time.monotonic() > deadline)
        return until()

    def silence(self) -> None:
        """From now on the roles hear nothing, and nothing that they queued is sent."""
        self._closing = True
        self._agenda = Agenda()

    def close(self, seconds: float) -> bool:
        """Finish all ranks' transfers, as MPI demands before it ends. False if time ran out."""
        self.silence()
        deadline = time.monotonic() + seconds

        def settled() -> bool:
            return self.run_for(deadline - time.monotonic(), lambda: bool(self.dead) or idle())

        def idle() -> bool:
            return self._transfers.is_idle and not self._groups.forming

        if settled() and not self.dead:
            # Sends are synchronous, so once all ranks are here every message has been matched.
            self._transfers.barrier()
        closed = settled()
        if self.dead:  # there is no barrier then, and ULFM needs none
            self.run_for(min(seconds, LAST_WORDS_SECONDS), idle)
        return closed

    def _offload(
        self, lane: ThreadPoolExecutor, work: Callable[[], T], due: float, then: Callable[[T], None]
    ) -> None:
        def finished(future: Future[T]) -> None:
            self._callbacks.put(lambda: self._agenda.add(due, partial(then, future.result())))

        lane.submit(work).add_done_callback(finished)

    def _transmit(self, to: int, message: Message) -> None:
        frame, groups = WIRE.encode(message), self._groups
        self.traffic_bytes += 0 if isinstance(message, Upkeep) else len(frame)
        channel = groups.shared_with(to) if carries_model(message) else groups.world
        self._transfers.post(to, Tag.MESSAGE, frame, channel)

    def _arrived(self, source: int, tag: int, frame: Frame) -> None:
        if tag == Tag.NOTICE:
            self._on_notice(source, read_notice(frame))
        elif self._closing:
            return
        elif tag == Tag.RECEIPT:
            self._outbox.receipt(source)
        else:
            message = WIRE.decode(frame)
            self.traffic_bytes += 0 if isinstance(message, Upkeep) else len(frame)
            if len(frame) >= BULK_BYTES:
                self._transfers.post(source, Tag.RECEIPT, NOTHING, self._groups.world)
            self._deliver(source, message)

    def _died(self, rank: int) -> None:
        if not self._closing:
            self._outbox.forget(rank)
            self._deliver(rank, Gone())

    def _deliver(self, source: int, message: Message) -> None:
        for role in self.roles:
            role.receive(source, message)

    def _run_due(self) -> bool:
        due = self._agenda.next_at <= self.now()
        if due:
            self._agenda.pop()()
        return due

    def _nap(self) -> None:
        """Sleep until the next poll or timer, or until another thread has a result."""
        idle = time.monotonic() - self._transfers.active_at
        nap = nap_seconds(inf if self._is_training else idle)
        if not self._transfers.is_idle or self._outbox.is_busy:
            nap = nap_seconds(idle * TRANSFER_NAP_SHARE, TRANSFER_NAP_SECONDS)
        try:
            then = self._callbacks.get(timeout=max(0, min(nap, self._agenda.next_at - self.now())))
        except Empty:
            return
        if not self._closing:
            then()
