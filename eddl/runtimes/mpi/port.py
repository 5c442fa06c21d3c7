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
from typing import Any, NamedTuple, TypeVar

import numpy as np
from mpi4py import MPI

from eddl.codecs.wire import NOTHING, DamagedFrame, Frame, WireFormat
from eddl.node.messages import Gone, Message
from eddl.node.port import BULK_BYTES, Device, Outbox, Role
from eddl.runtimes.clock import Agenda, Needed
from eddl.runtimes.mpi.groups import Channel, Groups
from eddl.runtimes.mpi.world import survives_deaths
from eddl.runtimes.pace import Pace
from eddl.runtimes.polling import nap_seconds, transfer_nap_seconds
from eddl.runtimes.processor import SENDING_COPIES, Lane, Task, processor_for
from eddl.runtimes.recovery import Broken

T = TypeVar("T")

LAST_WORDS_SECONDS = 1.0
STUCK_SECONDS = 300.0  # planning a large cluster on a slow board takes long too

Notice = dict[str, Any]  # JSON, but for any bytes under "payload"


def read_notice(frame: Frame) -> Notice:
    text, _, payload = frame.tobytes().partition(b"\0")
    try:
        return {**json.loads(text), "payload": payload}
    except (ValueError, TypeError, RecursionError) as error:
        raise DamagedFrame("it is no JSON object") from error


class Tag(IntEnum):
    """What a frame is for."""

    MESSAGE = 1  # between roles
    RECEIPT = 2
    NOTICE = 3  # between runtimes: a failure, a request to stop, a rank's usage, a copy


class Purpose(NamedTuple):
    """Whom a request is with, and what follows it."""

    peer: int | None
    then: Callable[[], None] | None = None


class Transfers:
    """A rank's sends and receives in progress, and the ranks that MPI reports dead."""

    def __init__(
        self,
        groups: Groups,
        on_frame: Callable[[int, int, Frame], None],
        on_death: Callable[[int], None],
    ) -> None:
        self.dead: set[int] = set()
        self.active_at = time.monotonic()
        self._groups = groups
        self._on_frame = on_frame
        self._on_death = on_death
        self._requests: list[MPI.Request] = []
        self._purposes: list[Purpose] = []
        self._abandoned: list[MPI.Request] = []  # MPI may still hold their buffers
        self._status = MPI.Status()
        self._survives = survives_deaths()

    @property
    def is_idle(self) -> bool:
        return not self._requests

    def post(self, to: int, tag: Tag, frame: Frame, channel: Channel) -> None:
        if to not in self.dead:
            # mpi4py keeps the frame alive until the request completes.
            self._begin(partial(channel.comm.Issend, frame, channel.ranks.index(to), tag), to)

    def barrier(self) -> None:
        self._begin(self._groups.world.comm.Ibarrier, None)

    def poll(self) -> bool:
        """Advance the transfers, and say whether any began or ended."""
        began = [self._accept(channel) for channel in self._groups.channels]
        completions = self._collect() if self._requests else []
        for then in filter(None, completions):
            then()
        if active := any(began) or bool(completions):
            self.active_at = time.monotonic()
        return active

    def _begin(self, call: Callable[[], MPI.Request], peer: int | None) -> None:
        try:
            self._watch(call(), Purpose(peer))
        except MPI.Exception as error:
            self._survive(error)

    def _survive(self, error: MPI.Exception) -> None:
        """Without ULFM a peer's death may show here first, and is the end of the job."""
        if not self._survives:
            raise Broken.by(error) from error

    def _watch(self, request: MPI.Request, purpose: Purpose) -> None:
        self.active_at = time.monotonic()
        self._requests.append(request)
        self._purposes.append(purpose)

    def _accept(self, channel: Channel) -> bool:
        began = False
        try:
            while matched := channel.comm.Improbe(status=self._status):
                frame = np.empty(self._status.Get_count(MPI.BYTE), np.uint8)
                source = channel.ranks[self._status.source]
                arrived = partial(self._on_frame, source, self._status.tag, frame)
                self._watch(matched.Irecv(frame), Purpose(source, arrived))
                began = True
        except MPI.Exception as error:
            self._survive(error)
            # Until a death is acknowledged, no probe for any sender goes through.
            channel.comm.Ack_failed()
            for place in channel.comm.Get_failed().Translate_ranks(None, channel.comm.group):
                self._bury(channel.ranks[place])
        return began

    def _collect(self) -> list[Callable[[], None] | None]:
        statuses: list[MPI.Status] = []
        try:
            ended = MPI.Request.Testsome(self._requests, statuses if self._survives else None) or []
            sound = set(ended)
        except MPI.Exception as error:
            self._survive(error)
            # The indexes are lost with the exception, but the statuses come in their order.
            ended = [index for index, request in enumerate(self._requests) if not request]
            sound = {index for index, each in zip(ended, statuses, strict=False) if not each.error}
        ended = sorted(ended)
        completions = [self._purposes[index].then if index in sound else None for index in ended]
        for index in reversed(ended):
            del self._requests[index], self._purposes[index]
        return completions

    def _bury(self, rank: int) -> None:
        if rank in self.dead:
            return
        self.dead.add(rank)
        for index in reversed(range(len(self._requests))):
            if self._purposes[index].peer in (rank, None):
                self._abandoned.append(self._requests.pop(index))
                del self._purposes[index]
        self._on_death(rank)


class MpiPort:
    """A rank's port in wall time."""

    def __init__(
        self,
        pace: Pace,
        on_notice: Callable[[int, Notice], None],
        ranks: Sequence[int] | None = None,
        device: Device | None = None,
        time_scale: float = 1.0,
        latency_seconds: float = 0.0,
        is_serial: bool = True,
    ) -> None:
        """Every rank makes one, at the same point of its start-up.

        `ranks` has the roles' name for each of MPI's ranks. They differ once a host has gone.
        Its clock runs `time_scale` times slower than the wall's. It holds each frame back for
        `latency_seconds`, which stands in for a kernel without netem.
        """
        self._groups = Groups(ranks or range(MPI.COMM_WORLD.size))
        self._transfers = Transfers(self._groups, self._arrived, self._died)
        self.rank = self._groups.world.ranks[MPI.COMM_WORLD.rank]
        self.traffic_bytes = self.bytes_up = self.bytes_down = 0
        self.device: Device = device or pace
        self.dead = self._transfers.dead
        self._pace, self._processor = pace, processor_for(pace, self.now, self.after)
        self._time_scale, self._latency_seconds = time_scale, latency_seconds
        self._started_at: float | None = None
        self._silenced_at = inf
        self._on_notice = on_notice
        self._origin = time.monotonic()
        self._polled_at = inf
        self._agenda = Agenda()
        self._outbox = Outbox(self, self._transmit, is_serial)
        # Not SimpleQueue: on Python 3.11 its get() can block for ever when a timeout is very short.
        self._callbacks: Queue[Callable[[], None]] = Queue()
        self._closing = self._is_training = False
        # Non-finite values show in the loss and the weights, which gives one message.
        quiet = partial(np.seterr, all="ignore")
        self._trainer = ThreadPoolExecutor(1, "train", quiet)
        self._aggregator = ThreadPoolExecutor(1, "aggregate", quiet)

    def attach(self, node: Role, wire: WireFormat[Message]) -> None:
        self._receiver, self.wire = node, wire

    def size(self, message: Message) -> int:
        return self.wire.size(message)

    def now(self) -> float:
        return (time.monotonic() - self._origin) / self._time_scale

    def set_clock(self, seconds: float) -> None:
        self._origin = time.monotonic() - seconds * self._time_scale
        self._started_at = seconds if self._started_at is None else self._started_at

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        seconds, self._polled_at = self.now(), inf
        yield
        self.set_clock(seconds)

    def is_stuck(self) -> bool:
        """From any thread: whether a call into MPI, or a role, has not returned."""
        return time.monotonic() - self._polled_at > STUCK_SECONDS

    def cpu_seconds(self) -> float:
        return (
            self._processor.busy_seconds
            if self._pace.has_rates
            else time.process_time() / self._time_scale
        )

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        self._groups.form(groups, self._callbacks.put, then)

    def soon(self, then: Callable[[], None]) -> None:
        """From any thread."""
        self._callbacks.put(then)

    def send(self, to: int, message: Message) -> None:
        if to == self.rank:
            self._callbacks.put(partial(self._deliver, to, message))
        elif to not in self.dead:
            self._outbox.put(to, message, self.size(message))

    def after(self, seconds: float, then: Callable[[], None], needed: Needed = None) -> None:
        self._agenda.add(self.now() + seconds, then, needed)

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        task, is_paced = self._processor.begin(Lane.TRAINING, samples), bool(self._pace.step_ms)
        self._is_training = not is_paced  # polling would take from a step that is not paced

        def trained(result: T) -> None:
            self._is_training = False
            then(result, self.now() - task.began)

        def computed(result: T) -> None:
            self.after((slowdown - 1) * (self.now() - task.began), partial(trained, result))

        slowdown = 1 if is_paced else self._pace.slowdown(task.began)
        self._offload(self._trainer, task, work, computed if slowdown > 1 else trained)

    def usage(self) -> dict[str, float]:
        """Of an emulated device: its share of the run at work, and by what share work ran over."""
        seconds = min(self._silenced_at, self.now()) - (self._started_at or 0.0)
        about = {"pace_overrun": self._processor.overrun(seconds)}
        if self._pace.has_rates:
            about["busy_share"] = self._processor.busy_seconds / seconds
        return about

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        task = self._processor.begin(Lane.AGGREGATION, updates)
        self._offload(self._aggregator, task, work, then)

    def after_aggregating(self, work: Callable[[], T]) -> T:
        """Run `work` on that thread and wait for it, once the roles have fallen silent."""
        return self._aggregator.submit(work).result()

    def notify(self, to: int, payload: bytes = b"", **notice: Any) -> None:
        frame = np.frombuffer(json.dumps(notice).encode() + b"\0" + payload, np.uint8)
        self._transfers.post(to, Tag.NOTICE, frame, self._groups.world)

    def run(self, until: Callable[[], bool]) -> None:
        while not until():
            self._polled_at = time.monotonic()
            self._processor.run(self._turn)

    def run_for(self, seconds: float, until: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + seconds
        self.run(lambda: until() or time.monotonic() > deadline)
        return until()

    def silence(self) -> None:
        """From now on the roles hear nothing, and nothing that they queued is sent."""
        self._closing, self._silenced_at = True, min(self._silenced_at, self.now())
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
        self,
        thread: ThreadPoolExecutor,
        task: Task,
        work: Callable[[], T],
        then: Callable[[T], None],
    ) -> None:
        def finished(future: Future[T]) -> None:
            self._callbacks.put(lambda: self._processor.end(task, partial(then, future.result())))

        thread.submit(task.run, work).add_done_callback(finished)

    def _transmit(self, to: int, message: Message) -> None:
        frame, groups = self.wire.encode(message), self._groups
        self.traffic_bytes += 0 if message.is_control else len(frame)
        channel = groups.shared_with(to) if self.wire.carries_model(message) else groups.world
        post = partial(self._post, to, Tag.MESSAGE, frame, channel)
        self._processor.carry(SENDING_COPIES * len(frame), post)

    def _post(self, to: int, tag: Tag, frame: Frame, channel: Channel) -> None:
        if self._latency_seconds:
            self.after(
                self._latency_seconds, partial(self._transfers.post, to, tag, frame, channel)
            )
        else:
            self._transfers.post(to, tag, frame, channel)

    def _arrived(self, source: int, tag: int, frame: Frame) -> None:
        if tag == Tag.NOTICE:
            self._on_notice(source, read_notice(frame))
        elif self._closing:
            return
        elif tag == Tag.RECEIPT:
            self._outbox.receipt(source)
        else:
            message = self.wire.decode(frame)
            self.traffic_bytes += 0 if message.is_control else len(frame)
            if len(frame) >= BULK_BYTES:
                self._post(source, Tag.RECEIPT, NOTHING, self._groups.world)
            self._processor.carry(len(frame), partial(self._deliver, source, message))

    def _died(self, rank: int) -> None:
        if not self._closing:
            self._outbox.forget(rank)
            self._deliver(rank, Gone())

    def _deliver(self, source: int, message: Message) -> None:
        self._receiver.receive(source, message)

    def _turn(self) -> None:
        """Open MPI reads its sockets after it has looked for a message, so that takes two polls."""
        if not (self._transfers.poll() or self._run_due() or self._transfers.poll()):
            self._nap()

    def _run_due(self) -> bool:
        due = self._agenda.next_at <= self.now()
        if due:
            self._agenda.pop()()
        return due

    def _nap(self) -> None:
        """Sleep until the next poll or timer, or until another thread has a result."""
        # Under a clock that is sped up, polling sooner would take the cores from the other ranks.
        scale = max(1.0, self._time_scale)
        idle = (time.monotonic() - self._transfers.active_at) / scale
        nap = nap_seconds(inf if self._is_training else idle)
        if not self._transfers.is_idle or self._outbox.is_busy:
            nap = transfer_nap_seconds(idle)
        due = (self._agenda.next_at - self.now()) * self._time_scale
        try:
            then = self._callbacks.get(timeout=max(0, min(nap * scale, due)))
        except Empty:
            return
        if not self._closing:
            then()
