"""Leading on another rank than 0, which keeps the record and is sent what it needs for that.

Jobs travel with the model that holds them. So whichever copy rank 0 has last is a whole history.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddl.algorithms.aggregation import GlobalModel
from eddl.codecs.wire import Doubles, Frame, Indexes
from eddl.nn import Vector
from eddl.node.ledger import Ledger
from eddl.node.messages import Control, Limits, Message, expect
from eddl.node.protocol import JobRecord
from eddl.parts import Arrays
from eddl.protocols.jobs.leader import Leader, Term
from eddl.protocols.jobs.messages import JobNode

WHOLE_NUMBERS = 4  # a JobRecord starts with as many


@dataclass(frozen=True, eq=False)
class LeaderState(Message):
    """All that it takes to lead. Rank 0 passes it to a leader, who sends copies back."""

    term: int
    final: bool  # its sender leads no more
    own_channels: bool
    version: int
    leader_bytes: int
    absent: Indexes
    applied: Doubles  # start, stop, start, stop and so on
    records: Doubles  # of the jobs since the last copy
    state: Arrays
    weights: Vector

    @classmethod
    def of(
        cls,
        model: GlobalModel,
        ledger: Ledger,
        term: Term,
        leader_bytes: int,
        jobs: Sequence[JobRecord] = (),
        final: bool = False,
    ) -> "LeaderState":
        return cls(
            term.number,
            final,
            term.own_channels,
            model.version,
            leader_bytes,
            np.array(sorted(term.absent), np.int32),
            np.array([(span.start, span.stop) for span in ledger.applied], np.float64).ravel(),
            np.array(jobs, np.float64).ravel(),
            model.state(),
            model.weights,
        )

    def check(self, limits: Limits) -> None:
        ordered = np.isfinite(self.applied).all() and (np.diff(self.applied, prepend=-1) > 0).all()
        expect(ordered and len(self.applied) % 2 == 0, "its trained spans overlap")
        expect(len(self.records) % len(JobRecord._fields) == 0, "a job is cut short")
        expect(np.isfinite(self.records).all(), "a job is impossible")
        limits.require_model(self.weights)

    def load_into(self, model: GlobalModel, ledger: Ledger) -> list[JobRecord]:
        model.weights, model.version = self.weights, self.version
        model.load(self.state)
        ledger.load(range(*ends) for ends in self.applied.astype(np.int64).reshape(-1, 2).tolist())
        rows = self.records.reshape(-1, len(JobRecord._fields)).tolist()
        return [JobRecord._make([*map(int, r[:WHOLE_NUMBERS]), *r[WHOLE_NUMBERS:]]) for r in rows]

    def term_for(self, workers: Sequence[int]) -> Term:
        return Term(self.term, workers, set(self.absent.tolist()) & set(workers), self.own_channels)


@dataclass(frozen=True)
class StepDown(Control):
    """The order to finish the jobs under way, and return the leader's state.

    One of a later term means to drop that state.
    """

    term: int


@dataclass(frozen=True)
class Received(Control):
    """The receipt for a copy of the leader's state."""

    term: int


@dataclass(frozen=True, eq=False)
class Note(Control):
    """An event that a leader wants in the record, as JSON."""

    term: int
    text: Frame


class RemoteLeader:
    """The role that leads once rank 0 passes it the state. Under leader=auto, workers have it."""

    def __init__(self, node: JobNode) -> None:
        self._node = node
        self._term = 0
        self._leading: LeaderTerm | None = None

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, LeaderState | StepDown) and message.term > self._term:
            if self._leading:
                self._leading.end()
            if isinstance(message, LeaderState):
                self._term, self._leading = message.term, LeaderTerm(self._node, message)
            else:  # it may have overtaken its own term's state, and is then repeated
                self._term, self._leading = message.term - 1, None
        elif self._leading:
            self._leading.receive(source, message)


class LeaderTerm:
    """A leader on another rank than 0. It observes that leader, and relays the record to rank 0."""

    def __init__(self, node: JobNode, given: LeaderState) -> None:
        self._node, self._config, context = node, node.config, node.context
        self._model = node.config.build_global_model(context.network, node.rank)
        self._ledger = Ledger.of_run(node.config, self._model, context.rows)
        given.load_into(self._model, self._ledger)
        self._term = given.term
        self._bytes_offset = given.leader_bytes - node.traffic_bytes
        self._jobs: list[JobRecord] = []
        self._samples = self._samples_sent = sum(s.stop - s.start for s in self._ledger.applied)
        self._sent_at = node.now()
        self._unconfirmed = self._ended = False
        self._last: LeaderState | None = None
        term = given.term_for([rank for rank in context.workers if rank != node.rank])
        self._leader = Leader(node, self._model, self._ledger, self, term)
        self._leader.start()

    def receive(self, source: int, message: Message) -> None:
        if message == Received(self._term):
            self._unconfirmed = False
            self._send_last()
        elif self._ended:
            return
        elif message == StepDown(self._term):
            self._leader.resign(self._finish)
        else:
            self._leader.receive(source, message)

    def end(self) -> None:
        self._ended = True
        self._leader.stop()

    def applied(self, jobs: list[JobRecord]) -> None:
        self._jobs += jobs
        self._samples += sum(job.samples for job in jobs)
        every = self._config.score_every_samples(self._ledger.rows)
        waited = self._node.now() - self._sent_at
        due = self._samples // every > self._samples_sent // every
        if self._ended:
            return
        if self._ledger.complete:
            self._finish()
        elif not self._unconfirmed and (due or waited >= self._config.checkpoint_seconds):
            self._send(self._pack(final=False))

    def event(self, kind: str, **details: Any) -> None:
        if kind == "waiting":  # rank 0 can lead instead, and this rank work
            self._node.after(0, self._finish)
        elif not self._ended:
            text = json.dumps({"kind": kind, **details}).encode()
            self._node.send(0, Note(self._term, np.frombuffer(text, np.uint8)))

    def _finish(self) -> None:
        if not self._ended:
            self.end()
            self._last = self._pack(final=True)
            self._send_last()

    def _send_last(self) -> None:
        """One copy at a time, or a small one could overtake a large one."""
        if self._last and not self._unconfirmed:
            self._send(self._last)
            self._last = None

    def _pack(self, final: bool) -> LeaderState:
        leader, jobs, self._jobs = self._leader, self._jobs, []
        traffic = self._node.traffic_bytes + self._bytes_offset
        term = Term(self._term, (), leader.membership.absent, leader.own_channels)
        return LeaderState.of(self._model, self._ledger, term, traffic, jobs, final)

    def _send(self, copy: LeaderState) -> None:
        self._unconfirmed, self._sent_at, self._samples_sent = True, self._node.now(), self._samples
        self._node.send(0, copy)
