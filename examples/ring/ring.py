"""Ring all-reduce as a protocol: the workers sum their gradients among themselves.

Rank 0 only starts each epoch, and records its end. If the workers change, it starts it anew.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from eddl.plugins import (
    Arrays,
    Coordinator,
    Doubles,
    Indexes,
    JobRecord,
    Ledger,
    Message,
    Node,
    Protocol,
    Role,
    RunState,
    Vector,
)


@dataclass(frozen=True, eq=False)
class Begin(Message):
    """An order to train the ledger's entries from `start` to `stop`, in this ring."""

    direction = "down"

    attempt: int
    start: int
    stop: int
    ring: Indexes
    optimizer: Arrays
    weights: Vector


@dataclass(frozen=True, eq=False)
class Chunk(Message):
    """A part of one step's sum, on its way round the ring."""

    direction = "both"

    attempt: int
    position: int
    hop: int
    values: Vector


@dataclass(frozen=True, eq=False)
class End(Message):
    """A worker's jobs in an epoch. The first of the ring adds the model, which all share."""

    attempt: int
    jobs: Doubles
    optimizer: Arrays
    weights: Vector


class RingCoordinator(Coordinator):
    """The role of rank 0, which starts each epoch and records it."""

    attempt = 0

    def start(self) -> None:
        super().start()
        self.begin()

    def on_change(self, kind: str, rank: int) -> None:
        super().on_change(kind, rank)
        self.begin()

    def begin(self) -> None:
        attempt = self.attempt = self.attempt + 1
        self.ring, start = self.membership.present, self.ledger.frontier
        self.ends: dict[int, End] = {}
        if self.done:
            return
        stop, state = self.ledger.epoch_end(start), self.model.optimizer.state()
        order = Begin(
            attempt, start, stop, np.array(self.ring, np.int32), state, self.model.weights
        )
        for rank in self.ring:
            self.node.send(rank, order)
        self.membership.keep_calling(self.ring, lambda: attempt == self.attempt, longest=1.0)

    def receive(self, source: int, message: Message) -> None:
        super().receive(source, message)
        if self.done or not (isinstance(message, End) and message.attempt == self.attempt):
            return
        self.ends[source] = message
        if len(self.ends) < len(self.ring):
            return
        self.model.advance(self.ends[self.ring[0]].weights.copy())
        self.model.optimizer.load(self.ends[self.ring[0]].optimizer)
        rows = (
            np.concatenate([end.jobs for end in self.ends.values()])
            .reshape(-1, len(JobRecord._fields))
            .tolist()
        )
        jobs = [JobRecord._make([*map(int, row[:4]), *row[4:]]) for row in rows]
        for job in jobs:
            self.ledger.apply(range(job.position, job.position + job.samples))
        self.record.applied(sorted(jobs, key=lambda job: job.position))
        self.begin()


class RingWorker:
    """The role of a worker, which computes a gradient and passes sums to its neighbour."""

    def __init__(self, node: Node) -> None:
        self.node, self.learner = node, node.learner
        self.ledger = Ledger(node.context.rows, node.config.epochs)
        self.latest: Begin | None = None
        self.arrived: dict[tuple[int, int, int], Vector] = {}
        self.is_busy = False  # on the training thread

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Chunk):
            self.arrived[message.attempt, message.position, message.hop] = message.values
            if self.latest and not self.is_busy:
                self.pass_chunks()
        elif isinstance(message, Begin) and message.attempt > getattr(self.latest, "attempt", 0):
            self.latest = message
            if not self.is_busy:
                self.begin(message)

    def begin(self, order: Begin) -> None:
        self.order, self.ring, self.position = order, order.ring.tolist(), order.start
        self.place, self.weights = self.ring.index(self.node.rank), order.weights.copy()
        self.arrived = {key: v for key, v in self.arrived.items() if key[0] >= order.attempt}
        self.jobs: list[JobRecord] = []
        self.learner.optimizer.load(order.optimizer)
        self.compute()

    def compute(self) -> None:
        size = self.node.config.batch_size
        self.step = range(self.position, self.order.stop)[: size * len(self.ring)]
        own = self.step[self.place * size :][:size]
        self.is_busy = True
        self.node.train(partial(self.gradient, own), len(own), partial(self.computed, own))

    def gradient(self, own: range) -> tuple[float, Vector]:
        """This worker's share of the step's mean gradient."""
        if not own:
            return 0.0, np.zeros_like(self.weights)
        batch = self.ledger.entries([own], self.node.config.seed)
        loss, gradient = self.learner.measure(self.weights, batch)
        return loss, gradient * np.float32(len(own) / len(self.step))

    def computed(self, own: range, result: tuple[float, Vector], seconds: float) -> None:
        self.is_busy, (loss, self.sum), now = False, result, self.node.now()
        if self.latest and self.latest is not self.order:
            self.begin(self.latest)
            return
        if own:
            job = JobRecord(
                self.node.rank, own.start, len(own), 0, loss, now - seconds, now, seconds, 0
            )
            self.jobs.append(job)
        self.chunks, self.hop = np.array_split(self.sum, len(self.ring)), 0
        self.send_chunk()
        self.pass_chunks()

    def send_chunk(self) -> None:
        count = len(self.ring)
        if self.hop < 2 * (count - 1):
            values = self.chunks[(self.place - self.hop) % count].copy()
            chunk = Chunk(self.order.attempt, self.position, self.hop, values)
            self.node.send(self.ring[(self.place + 1) % count], chunk)

    def pass_chunks(self) -> None:
        """In n − 1 hops each chunk is summed on one worker, and in n − 1 more all get the sum."""
        count = len(self.ring)
        while self.hop < 2 * (count - 1):
            values = self.arrived.pop((self.order.attempt, self.position, self.hop), None)
            if values is None:
                return
            chunk = self.chunks[(self.place - self.hop - 1) % count]
            chunk[:] = chunk + values if self.hop < count - 1 else values
            self.hop += 1
            self.send_chunk()
        if self.position < self.order.stop:
            self.take_step()

    def take_step(self) -> None:
        self.learner.progress = self.position / self.ledger.total
        self.learner.apply(self.weights, self.sum)
        self.position = self.step.stop
        if self.jobs and self.jobs[-1].position in self.step:
            job, now = self.jobs[-1], self.node.now()
            self.jobs[-1] = job._replace(applied_at=now, sync_seconds=now - job.applied_at)
        if self.position < self.order.stop:
            self.compute()
            return
        state = self.learner.optimizer.state() if self.place == 0 else {}
        weights = self.weights if self.place == 0 else self.weights[:0]
        self.node.send(
            0, End(self.order.attempt, np.array(self.jobs, float).ravel(), state, weights)
        )


class Ring(Protocol):
    """The protocol, which names the messages and the two roles."""

    takes_schedule = True
    messages = (Begin, Chunk, End)

    def coordinator(self, node: Node, run: RunState) -> Coordinator:
        return RingCoordinator(node, run)

    def roles(self, node: Node) -> list[Role]:
        return [RingWorker(node)]
