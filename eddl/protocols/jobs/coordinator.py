"""Rank 0 under the jobs protocol: it keeps the record, and it leads unless another device should.

Under leader=auto it polls every device. The leader's state always passes through it, so if a
leader is lost, it leads on from the last copy.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

from eddl.codecs.wire import DamagedFrame
from eddl.node.messages import Gone, Message, Status
from eddl.node.node import Node
from eddl.node.port import Role
from eddl.node.protocol import Coordinator, Protocol, RunState
from eddl.protocols.jobs.handover import LeaderState, Note, Received, RemoteLeader, StepDown
from eddl.protocols.jobs.leader import Leader, Phase, Term
from eddl.protocols.jobs.messages import (
    Done,
    Fetch,
    Job,
    JobNode,
    Measure,
    Padding,
    Regroup,
    Result,
)
from eddl.protocols.jobs.subleader import SubLeader
from eddl.protocols.jobs.survey import Prober
from eddl.protocols.jobs.worker import Worker

POLL_SECONDS = 2.0
FIRST_POLL_SECONDS = 1.0
FEWEST_TO_MOVE = 2  # workers: the new leader stops training
CLEARLY_MORE = 1.5  # times as much to spare as the leader has
FIRST_POLLS = 3


class Resources(NamedTuple):
    """What a device reports of itself."""

    speed: float
    load: float
    mbps: float  # 0 if unknown


class Election:
    """The decision on when the leader should move, from what the devices report."""

    def __init__(self) -> None:
        self._streak, self._needed = 0, FIRST_POLLS

    def poll(self, leader: int, devices: Mapping[int, Resources]) -> int:
        """A move takes several polls in a row, and twice as many after each move."""
        best = challenger(leader, devices)
        self._streak = self._streak + 1 if best != leader else 0
        if self._streak < self._needed:
            return leader
        self._streak, self._needed = 0, 2 * self._needed
        return best


def challenger(leader: int, devices: Mapping[int, Resources]) -> int:
    """The device with clearly the most to spare, or else the leader.

    The leader's link is the cluster's bottleneck, so a slower one is never worth it.

    What a device has to spare is its speed × (1 − load) × its link's rate.
    """
    known = all(device.mbps for device in devices.values())
    links = {rank: device.mbps if known else 1.0 for rank, device in devices.items()}
    spare = {
        rank: device.speed * (1 - device.load) * links[rank]
        for rank, device in devices.items()
        if links[rank] >= links[leader]
    }
    best = max(sorted(spare), key=spare.__getitem__)
    return best if spare[best] > CLEARLY_MORE * spare[leader] else leader


class Jobs(Protocol):
    """The protocol in which a leader hands out jobs."""

    messages = (
        *(Job, Result, Regroup, Measure, Done, Fetch, Padding),
        *(LeaderState, StepDown, Received, Note),
    )
    node_class = JobNode
    takes_codec = takes_own_data = takes_schedule = True

    def coordinator(self, node: Node, run: RunState) -> Coordinator:
        node.roles.append(Prober(node))
        return JobCoordinator(node, run)

    def roles(self, node: Node) -> list[Role]:
        assert isinstance(node, JobNode)
        roles: list[Role] = [Worker(node), SubLeader(node)]
        if node.rank:
            roles.append(Prober(node))
        if node.rank and node.config.leader == "auto":
            roles.append(RemoteLeader(node))
        return roles


class JobCoordinator(Coordinator):
    """Rank 0's role under the jobs protocol. It holds the leader, or follows a remote one."""

    node: JobNode

    def __init__(self, node: Node, run: RunState) -> None:
        super().__init__(node, run)
        self._term = Term(0, self.workers, self.membership.absent)
        self._leader: Leader | None = None  # while rank 0 leads
        self._holder = self._successor = 0
        self._devices: dict[int, Resources] = {}
        self._election = Election()
        self._begun = self._any_died = False

    def start(self) -> None:
        self.record.expect(self.membership.present)
        if self.config.leader != "auto" or len(self.workers) < FEWEST_TO_MOVE:
            self._lead()
            return
        self.membership.call_absent()
        self._poll()
        self.node.after(FIRST_POLL_SECONDS, self._begin)

    def stop(self) -> None:
        """What another rank has applied since its last copy is left out."""
        self.is_stopping = True
        if self._leader:
            self._leader.stop()

    @property
    def done(self) -> bool:
        return self._leader.done if self._leader else self.is_stopping or self.ledger.complete

    @property
    def gave_up(self) -> bool:
        return self._leader is not None and self._leader.phase is Phase.DESERTED

    @property
    def lost(self) -> set[int]:
        return (self._leader.membership if self._leader else self.membership).lost

    def receive(self, source: int, message: Message) -> None:
        self.membership.receive(source, message)
        match message:
            case Gone():
                self._any_died = True
            case Status():
                self._devices[source] = Resources(message.speed, message.load, message.mbps)
                if len(self._devices) == len(self.workers):
                    self._begin()
            case LeaderState() | Note() if self.is_stopping or message.term != self._term.number:
                return
            case LeaderState():
                self._take(message)
            case Note():
                self._record_note(message)

    def patience_seconds(self, rank: int) -> float:
        """A leader's answer queues behind its models, and taking over costs its recent work."""
        return self.config.recovery.hang_seconds

    def on_change(self, kind: str, rank: int) -> None:
        if rank != self._holder or self.is_stopping or self.ledger.complete:
            return
        if kind == "loss":
            self.record.event("loss", rank=rank, workers=len(self.membership.present))
            self.node.send(rank, StepDown(self._term.number + 1))
            self._term = self._term._replace(absent=self.membership.absent, own_channels=False)
            self._pass_to(0)
        elif kind == "leave":
            self._recall(0)

    def _begin(self) -> None:
        if not (self._begun or self.is_stopping):
            self._term = self._term._replace(absent=self.membership.absent)
            first = challenger(0, self._candidates())
            self._pass_to(first) if first else self._lead()

    def _poll(self) -> None:
        if self.is_stopping or self.ledger.complete:
            return
        if self._begun and self._successor == self._holder:
            best = self._election.poll(self._holder, self._candidates())
            if best != self._holder:
                self._recall(best)
        elif self._holder:
            self._recall(self._successor)
        for rank in self.workers:
            self.membership.call(rank)
        self.node.after(POLL_SECONDS, self._poll)

    def _candidates(self) -> dict[int, Resources]:
        own, present = self.node.device.status(self.node.now()), self.membership.present
        ranks = present if len(present) >= FEWEST_TO_MOVE else [self._holder]
        devices = {rank: self._devices[rank] for rank in ranks if rank in self._devices}
        return devices | {0: Resources(own.speed, own.load, own.mbps)}

    def _recall(self, successor: int) -> None:
        self._successor = successor
        if leader := self._leader:
            leader.resign(lambda: self._resigned(leader))
        else:
            self.node.send(self._holder, StepDown(self._term.number))

    def _resigned(self, leader: Leader) -> None:
        self._term = Term(self._term.number, (), leader.membership.absent, leader.own_channels)
        self._pass_to(self._successor)

    def _take(self, copy: LeaderState) -> None:
        jobs = copy.load_into(self.model, self.ledger)
        self.record.relayed(jobs, copy.leader_bytes)
        self._term = copy.term_for(self.workers)
        self.node.send(self._holder, Received(copy.term))
        if copy.final and not self.ledger.complete:
            self._term = self._term._replace(absent={*self._term.absent, *self.membership.absent})
            self._pass_to(0 if self._successor == self._holder else self._successor)

    def _record_note(self, note: Note) -> None:
        try:
            event = json.loads(note.text.tobytes())
            kind = str(event.pop("kind"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedFrame("its event is no JSON object with a kind") from error
        self.record.event(kind, **event)

    def _pass_to(self, rank: int) -> None:
        rank = rank if rank in self.membership.present else 0
        if rank != self._holder:
            self.record.event("handover", rank=rank, previous=self._holder)
        self._term = self._term._replace(number=self._term.number + 1, workers=self.workers)
        self._holder = self._successor = rank
        if self._leader:
            self.node.roles.remove(self._leader)
        self._leader, self._begun = None, True
        if not rank:
            self._lead()
            return
        state = LeaderState.of(self.model, self.ledger, self._next_term(), self.record.leader_bytes)
        self.node.send(rank, state)

    def _next_term(self) -> Term:
        return self._term._replace(own_channels=self._term.own_channels and not self._any_died)

    def _lead(self) -> None:
        self._leader = Leader(self.node, self.model, self.ledger, self.record, self._next_term())
        self.node.roles.insert(self.node.roles.index(self), self._leader)
        self._begun = True
        self._leader.start()
