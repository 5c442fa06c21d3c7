"""The manager, on rank 0: it keeps the record, and it leads unless another device should.

Under leader=auto it polls every device. The baton always passes through it, so if a leader is
lost, it leads on from the last copy.
"""

import json
from collections.abc import Collection, Sequence
from typing import Protocol

from eddl.codecs.wire import DamagedFrame
from eddl.config import Config
from eddl.policies.election import Election, Resources, challenger
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.roles import baton
from eddl.roles.courier import Courier
from eddl.roles.leader import Leader, Term
from eddl.roles.messages import Baton, Gone, Message, Note, Recall, Received, Status
from eddl.roles.records import JobRecord, Observer
from eddl.roles.roster import Roster

POLL_SECONDS = 2.0
FIRST_POLL_SECONDS = 1.0
FEWEST_TO_MOVE = 2  # workers: the new leader stops training


class Chronicle(Observer, Protocol):
    @property
    def leader_bytes(self) -> int: ...

    def expect(self, workers: Collection[int]) -> None:
        """These are at work as a job starts."""

    def finish(self) -> None:
        """The method has come to an end of its own, whatever the ledger says."""

    def relayed(self, jobs: list[JobRecord], leader_bytes: int) -> None:
        """As `applied`, for the jobs that another rank has applied."""


def no_worker_left(config: Config) -> str:
    seconds = config.recovery.wait_seconds
    return f"No worker is left, and none came within {seconds:g} s (recovery.wait_seconds)."


class Manager:
    def __init__(
        self,
        port: Courier,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        chronicle: Chronicle,
        model_bytes: int,
        workers: Sequence[int],
        absent: Collection[int] = (),
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._chronicle = chronicle
        self._model_bytes = model_bytes
        self._workers = workers
        schedule = config.schedule()
        absent = {*absent, *(rank for rank in workers if schedule.is_away(rank, port.now()))}
        self._term = Term(0, workers, absent)
        self._leader: Leader | None = None  # while rank 0 leads
        self._holder = self._successor = 0
        self._polls = Roster(port, workers, absent, self._patience, self._changed)
        self._devices: dict[int, Resources] = {}
        self._election = Election()
        self._begun = self._stopping = self._any_died = False

    def start(self) -> None:
        self._chronicle.expect(self._polls.present)
        if self._config.leader != "auto" or len(self._workers) < FEWEST_TO_MOVE:
            self._lead()
            return
        self._polls.call_absent()
        self._poll()
        self._port.after(FIRST_POLL_SECONDS, self._begin)

    def stop(self) -> None:
        """What another rank has applied since its last copy is left out."""
        self._stopping = True
        if self._leader:
            self._leader.stop()

    @property
    def done(self) -> bool:
        return self._leader.done if self._leader else self._stopping or self._ledger.complete

    @property
    def gave_up(self) -> str | None:
        """Why, in words for the user."""
        return no_worker_left(self._config) if self._leader and self._leader.deserted else None

    @property
    def lost(self) -> set[int]:
        return (self._leader.roster if self._leader else self._polls).lost

    def receive(self, source: int, message: Message) -> None:
        if self._leader:
            self._leader.receive(source, message)
        self._polls.receive(source, message)
        match message:
            case Gone():
                self._any_died = True
            case Status():
                self._devices[source] = Resources(message.speed, message.load, message.mbps)
                if len(self._devices) == len(self._workers):
                    self._begin()
            case Baton() | Note() if self._stopping or message.term != self._term.number:
                return
            case Baton():
                self._take(message)
            case Note():
                self._record(message)

    def _patience(self, rank: int) -> float:
        """A leader's answer queues behind its models, and taking over costs its recent work."""
        return self._config.recovery.hang_seconds

    def _changed(self, kind: str, rank: int) -> None:
        if rank != self._holder or self._stopping or self._ledger.complete:
            return
        if kind == "loss":
            self._chronicle.event("loss", rank=rank, workers=len(self._polls.present))
            self._port.send(rank, Recall(self._term.number + 1))
            self._term = self._term._replace(absent=self._polls.absent, own_channels=False)
            self._pass_to(0)
        elif kind == "leave":
            self._recall(0)

    def _begin(self) -> None:
        if not (self._begun or self._stopping):
            self._term = self._term._replace(absent=self._polls.absent)
            first = challenger(0, self._candidates())
            self._pass_to(first) if first else self._lead()

    def _poll(self) -> None:
        if self._stopping or self._ledger.complete:
            return
        if self._begun and self._successor == self._holder:
            best = self._election.poll(self._holder, self._candidates())
            if best != self._holder:
                self._recall(best)
        elif self._holder:
            self._recall(self._successor)
        for rank in self._workers:
            self._polls.call(rank)
        self._port.after(POLL_SECONDS, self._poll)

    def _candidates(self) -> dict[int, Resources]:
        own, present = self._port.device.status(self._port.now()), self._polls.present
        ranks = present if len(present) >= FEWEST_TO_MOVE else [self._holder]
        devices = {rank: self._devices[rank] for rank in ranks if rank in self._devices}
        return devices | {0: Resources(own.speed, own.load, own.mbps)}

    def _recall(self, successor: int) -> None:
        self._successor = successor
        if leader := self._leader:
            leader.resign(lambda: self._resigned(leader))
        else:
            self._port.send(self._holder, Recall(self._term.number))

    def _resigned(self, leader: Leader) -> None:
        self._term = Term(self._term.number, (), leader.roster.absent, leader.own_channels)
        self._pass_to(self._successor)

    def _take(self, copy: Baton) -> None:
        jobs = baton.unpack(copy, self._model, self._ledger)
        self._chronicle.relayed(jobs, copy.leader_bytes)
        self._term = baton.term_of(copy, self._workers)
        self._port.send(self._holder, Received(copy.term))
        if copy.final and not self._ledger.complete:
            self._term = self._term._replace(absent={*self._term.absent, *self._polls.absent})
            self._pass_to(0 if self._successor == self._holder else self._successor)

    def _record(self, note: Note) -> None:
        try:
            event = json.loads(note.text.tobytes())
            kind = str(event.pop("kind"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedFrame("its event is no JSON object with a kind") from error
        self._chronicle.event(kind, **event)

    def _pass_to(self, rank: int) -> None:
        rank = rank if rank in self._polls.present else 0
        if rank != self._holder:
            self._chronicle.event("handover", rank=rank, previous=self._holder)
        self._term = self._term._replace(number=self._term.number + 1, workers=self._workers)
        self._holder = self._successor = rank
        self._leader, self._begun = None, True
        if not rank:
            self._lead()
            return
        term = self._next_term()
        about = term.number, term.absent, term.own_channels, self._chronicle.leader_bytes
        self._port.send(rank, baton.pack(self._model, self._ledger, *about))

    def _next_term(self) -> Term:
        return self._term._replace(own_channels=self._term.own_channels and not self._any_died)

    def _lead(self) -> None:
        parts = self._port, self._config, self._model, self._ledger, self._chronicle
        self._leader, self._begun = Leader(*parts, self._model_bytes, self._next_term()), True
        self._leader.start()
