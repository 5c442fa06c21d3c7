"""A rank's port: one thread polls MPI and runs the roles, while others do the arithmetic.

A large send advances only while its rank calls into MPI, so the polling thread never computes.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from math import inf
from queue import Empty, Queue
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from eddl.codecs.wire import Frame
from eddl.roles.messages import WIRE, Message, carries_model
from eddl.roles.port import Role
from eddl.runtimes.agenda import Agenda
from eddl.runtimes.mpi.groups import Channel, Groups
from eddl.runtimes.mpi.world import nap_seconds
from eddl.runtimes.outbox import BULK_BYTES, Outbox
from eddl.runtimes.pace import Pace

T = TypeVar("T")

# A transfer needs both ranks to poll, and the next one waits for it, so naps are shorter then.
TRANSFER_NAP_SHARE = 0.2
TRANSFER_NAP_SECONDS = 0.002


class Tag(IntEnum):
    MESSAGE = 1  # between roles
    RECEIPT = 2
    NOTICE = 3  # between runtimes, as JSON: a failure, a request to stop, a rank's usage


class MpiPort:
    def __init__(self, pace: Pace, on_notice: Callable[[int, dict[str, Any]], None]) -> None:
        """Every rank makes one, at the same point of its start-up."""
        self._groups = Groups()
        self._world = self._groups.world
        self.rank = self._world.comm.rank
        self.roles: list[Role] = []
        self.traffic_bytes = 0
        self._pace = pace
        self._paced_seconds = self._taken_seconds = 0.0
        self._on_notice = on_notice
        self._origin = time.monotonic()
        self._agenda = Agenda()
        self._outbox = Outbox(self, self._transmit)
        # Not SimpleQueue: on Python 3.11 its get() can block for ever when a timeout is very short.
        self._callbacks: Queue[Callable[[], None]] = Queue()
        self._requests: list[MPI.Request] = []
        self._completions: list[Callable[[], None] | None] = []
        self._status = MPI.Status()
        self._active_at = time.monotonic()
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
        seconds = self.now()
        yield
        self.set_clock(seconds)

    def cpu_seconds(self) -> float:
        return time.process_time()

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        self._groups.disband()
        self._offload(self._aggregator, partial(self._groups.form, groups), 0.0, lambda _: then())

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self._callbacks.put(partial(self._deliver, to, message))
        else:
            self._outbox.put(to, message, WIRE.size(message))

    def after(self, seconds: float, then: Callable[[], None]) -> None:
        self._agenda.add(self.now() + seconds, then)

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

        self._offload(self._trainer, work, began + seconds, trained)

    @property
    def pace_overrun(self) -> float:
        """The share by which batches took longer than the emulated device would."""
        return self._taken_seconds / self._paced_seconds - 1 if self._paced_seconds else 0.0

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        due = self.now() + self._pace.aggregation_wait(updates, self.now())
        self._offload(self._aggregator, work, due, then)

    def notify(self, to: int, **notice: Any) -> None:
        self._post(to, Tag.NOTICE, np.frombuffer(json.dumps(notice).encode(), np.uint8))

    def run(self, until: Callable[[], bool]) -> None:
        while not until():
            if self._poll():
                self._active_at = time.monotonic()
            elif not self._run_due():
                self._nap()

    def silence(self) -> None:
        """From now on the roles hear nothing, and nothing that they queued is sent."""
        self._closing = True
        self._agenda = Agenda()

    def close(self, seconds: float) -> bool:
        """Finish all ranks' transfers, as MPI demands before it ends. False if time ran out."""
        self.silence()
        deadline = time.monotonic() + seconds

        def settled() -> bool:
            self.run(lambda: self._is_idle or time.monotonic() > deadline)
            return self._is_idle

        if settled():
            # Sends are synchronous, so once all ranks are here every message has been matched.
            self._watch(self._world.comm.Ibarrier())
        return settled()

    @property
    def _is_idle(self) -> bool:
        return not self._requests and not self._groups.forming

    def _offload(
        self, lane: ThreadPoolExecutor, work: Callable[[], T], due: float, then: Callable[[T], None]
    ) -> None:
        def finished(future: Future[T]) -> None:
            self._callbacks.put(lambda: self._agenda.add(due, partial(then, future.result())))

        lane.submit(work).add_done_callback(finished)

    def _transmit(self, to: int, message: Message) -> None:
        frame = WIRE.encode(message)
        self.traffic_bytes += len(frame)
        channel = self._groups.shared_with(to) if carries_model(message) else None
        self._post(to, Tag.MESSAGE, frame, channel)

    def _post(self, to: int, tag: Tag, frame: Frame, group: Channel | None = None) -> None:
        comm, ranks = group or self._world
        # mpi4py keeps the frame alive until the request completes.
        self._watch(comm.Issend(frame, ranks.index(to), tag))

    def _watch(self, request: MPI.Request, then: Callable[[], None] | None = None) -> None:
        self._active_at = time.monotonic()
        self._requests.append(request)
        self._completions.append(then)

    def _poll(self) -> bool:
        """Advance the transfers, and say whether any began or ended."""
        began = False
        for comm, ranks in (self._world, *self._groups.channels):
            while matched := comm.Improbe(status=self._status):
                frame = np.empty(self._status.Get_count(MPI.BYTE), np.uint8)
                arrived = partial(
                    self._arrived, ranks[self._status.source], self._status.tag, frame
                )
                self._watch(matched.Irecv(frame), arrived)
                began = True
        ended = sorted(MPI.Request.Testsome(self._requests) or []) if self._requests else []
        completions = [self._completions[index] for index in ended]
        for index in reversed(ended):
            del self._requests[index], self._completions[index]
        for then in filter(None, completions):
            then()
        return began or bool(ended)

    def _arrived(self, source: int, tag: int, frame: Frame) -> None:
        if tag == Tag.NOTICE:
            self._on_notice(source, json.loads(frame.tobytes()))
        elif self._closing:
            return
        elif tag == Tag.RECEIPT:
            self._outbox.receipt(source)
        else:
            self.traffic_bytes += len(frame)
            if len(frame) >= BULK_BYTES:
                self._post(source, Tag.RECEIPT, np.empty(0, np.uint8))
            self._deliver(source, WIRE.decode(frame))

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
        idle = time.monotonic() - self._active_at
        nap = nap_seconds(inf if self._is_training else idle)
        if self._requests or self._outbox.is_busy:
            nap = nap_seconds(idle * TRANSFER_NAP_SHARE, TRANSFER_NAP_SECONDS)
        try:
            then = self._callbacks.get(timeout=max(0, min(nap, self._agenda.next_at - self.now())))
        except Empty:
            return
        if not self._closing:
            then()
