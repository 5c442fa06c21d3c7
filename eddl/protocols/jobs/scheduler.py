"""Leading one level: hand out jobs as members become free, and aggregate what comes back.

The leader and every sub-leader do this alike. A member is a worker, or a group behind its head.

If a member is late or gone, another gets a copy of its job, and the first result counts. So the
aggregator never learns of any trouble, unless rows stay on their nodes and nobody can stand in.
"""

import typing
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from math import inf

from eddl.algorithms.topology import Tree
from eddl.codecs.wire import NO_VALUES
from eddl.errors import EddlError
from eddl.node.ledger import Ledger
from eddl.node.node import Node
from eddl.protocols.jobs.aggregation import Aggregation
from eddl.protocols.jobs.assignment import Assignment, Attempt
from eddl.protocols.jobs.dispatch import Dispatch, Spans
from eddl.protocols.jobs.messages import Job, Result


class Lead(typing.Protocol):
    """The role that runs a scheduler: the leader, or a sub-leader."""

    def job_for(self, member: Tree, assignment: Assignment, wants_gradient: bool) -> Job: ...

    def issued(self, attempt: Attempt) -> None: ...

    def returned(self, attempt: Attempt) -> None:
        """Its result has come. It is dropped unless it is its assignment's answer."""

    def ended(self, assignments: list[Assignment]) -> None:
        """The model and the ledger agree until this call returns."""


class Scheduler:
    """One level's hand-out of jobs, until the ledger is complete or it is drained."""

    def __init__(
        self, node: Node, lead: Lead, ledger: Ledger, aggregation: Aggregation, dispatch: Dispatch
    ) -> None:
        self.is_aggregating = self.is_over = False
        self.update_seconds: deque[float] = deque(maxlen=9)  # of the latest aggregations
        self._node = node
        self._lead = lead
        self._ledger = ledger
        self._aggregation = aggregation
        self._dispatch = dispatch
        self._members: dict[int, Tree] = {}
        self._free: list[Tree] = []
        self._working: dict[int, Assignment] = {}  # by owner
        self._jobs_given: Counter[int] = Counter()
        self._attempts: dict[int, Attempt] = {}  # by member
        self._uncovered: list[Assignment] = []
        self._inbox: list[Assignment] = []
        self._when_drained: Callable[[], None] | None = None

    def admit(self, *members: Tree) -> None:
        """They get jobs with the next hand-out."""
        self._members |= {member.rank: member for member in members}
        self._free += members

    def dismiss(self, rank: int) -> None:
        """Give up on the member that this rank is part of. The scheduler must be draining."""
        for member in [each for each in self._members.values() if rank in each.ranks]:
            del self._members[member.rank]
            if (attempt := self._attempts.pop(member.rank, None)) and attempt.assignment.is_open:
                queue = self._uncovered if self._dispatch.allows_stand_ins else self._inbox
                queue.append(attempt.assignment)

    def awaits(self, attempt: Attempt) -> bool:
        return not self.is_over and self._attempts.get(attempt.member.rank) is attempt

    def cover(self, attempt: Attempt) -> None:
        """Have the next free member do this job too, if it can."""
        if self._dispatch.allows_stand_ins:
            self._uncovered.append(attempt.assignment)
            self.go_on()

    def drop(self, attempt: Attempt) -> bool:
        """End the round without this job, if most others are in. Its entries are queued again."""
        answered = sum(bool(each.answer) for each in self._working.values())
        may = self._aggregation.in_rounds and self._dispatch.allows_stand_ins
        if not (may and attempt.assignment.is_open and 2 * answered > len(self._working)):
            return False
        attempt.assignment.is_dropped = True
        self._inbox.append(attempt.assignment)
        self.go_on()
        return True

    def drain(self, then: Callable[[], None]) -> None:
        """Start no more jobs. A later `go_on` calls `then` once none can end any more."""
        self._when_drained = then

    def stop(self) -> None:
        """Apply nothing further. Jobs under way stay unapplied in the ledger."""
        self.is_over = True

    def receive(self, source: int, result: Result) -> None:
        attempt = self._attempts.get(source)
        if self.is_over or not attempt or attempt.id != result.job:
            return
        del self._attempts[source]
        attempt.reports, assignment = result.reports, attempt.assignment
        if assignment.is_open:
            assignment.answer, assignment.result = attempt, result
            self._inbox.append(assignment)
        self._lead.returned(attempt)
        self.go_on()

    def go_on(self) -> None:
        """Results that came during an aggregation join the next, before any job goes out."""
        if self.is_over or self.is_aggregating:
            return
        if self._inbox:
            arrived, self._inbox = self._inbox, []
            self._aggregate(partial(self._aggregation.fold, arrived), arrived)
            return
        self._find_stand_ins()
        if not (self._when_drained or (self._aggregation.in_rounds and self._working)):
            self._hand_out()
            self._find_stand_ins()
        if self._working and self._members:
            return
        if self._aggregation.waiting and not self._working:
            self._aggregate(self._aggregation.flush, [])
        elif self._when_drained and not self._ledger.complete:
            self.stop()
            self._when_drained()

    def _aggregate(self, work: Callable[[], list[Assignment]], arrived: list[Assignment]) -> None:
        self.is_aggregating = True
        self._node.aggregate(
            work, len(arrived), partial(self._aggregated, self._node.now(), arrived)
        )

    def _aggregated(self, began: float, arrived: list[Assignment], ended: list[Assignment]) -> None:
        if arrived:
            self.update_seconds.append((self._node.now() - began) / len(arrived))
        freed = arrived
        if self._aggregation.in_rounds:  # they end together, in the order in which they began
            freed = ended = [*self._working.values()] if self._aggregation.is_between_rounds else []
        for assignment in freed:
            self._free.append(self._working.pop(assignment.owner.rank).owner)
        for assignment in ended:
            if assignment.staleness is None:
                self._dispatch.give_back(assignment.owner, assignment.spans)
            else:
                self._dispatch.apply(assignment.spans)
        if answered := [each for each in ended if each.answer]:
            self._lead.ended(answered)
        self.is_aggregating = False
        self.go_on()

    def _hand_out(self) -> None:
        self._free.sort(key=lambda member: self._jobs_given[member.rank])
        ready = {member.rank: member for member in self._free if self._next_spans(member)}
        if not ready or self._ledger.complete:
            return
        model, most = self._aggregation.model, self._aggregation.sample_size(len(self._members))
        for rank in list(model.selector.select(list(ready), model.version)):
            if rank not in self._working and rank in ready and len(self._working) < most:
                self._start(ready[rank])
        if not (self._working or self._attempts or self._aggregation.waiting):
            raise EddlError(
                f"None of the ranks {sorted(ready)} got a job, and no other is at work. "
                "method.selector must choose one of them, and the aggregator let it start."
            )
        self._free = [member for member in self._free if member.rank not in self._working]
        if self._aggregation.in_rounds:
            self._aggregation.begin_round(self._working.values())

    def _next_spans(self, member: Tree) -> Spans:
        aggregation, ledger = self._aggregation, self._ledger
        # A round has a job even for one that is still busy, so its result depends on no timing.
        busy = self._attempts.get(member.rank)
        if busy and (busy.assignment.is_dropped or not aggregation.in_rounds):
            return ()
        spans = self._dispatch.peek(member)
        # An async group's job runs on into the next epoch: else some members would idle.
        if aggregation.crosses_epochs or (member.children and not aggregation.in_rounds):
            return spans
        end = ledger.epoch_end(ledger.frontier) if aggregation.in_rounds else inf
        return tuple(
            span[: ledger.epoch_end(span.start) - span.start] for span in spans if span.start < end
        )

    def _start(self, member: Tree) -> None:
        spans = self._next_spans(member)
        if not (
            spans and self._aggregation.aggregator.may_start(member.rank, self._working.keys())
        ):
            return
        self._dispatch.take(member, spans)
        self._jobs_given[member.rank] += 1
        assignment = self._working[member.rank] = Assignment(member, spans)
        if member.rank in self._attempts:
            self._uncovered.append(assignment)
        else:
            self._send(member, assignment)

    def _find_stand_ins(self) -> None:
        self._uncovered = [each for each in dict.fromkeys(self._uncovered) if each.is_open]
        for member in self._members.values() if self._uncovered else ():
            if self._uncovered and member.rank not in self._attempts:
                self._send(member, self._uncovered.pop(0))

    def _send(self, member: Tree, assignment: Assignment) -> None:
        model, aggregation = self._aggregation.model, self._aggregation
        job = self._lead.job_for(member, assignment, aggregation.wants_gradients)
        base = model.weights if aggregation.needs_base else NO_VALUES
        attempt = Attempt(job.id, assignment, member, model.version, base, self._node.now())
        self._attempts[member.rank] = attempt
        self._node.send(member.rank, job)
        self._lead.issued(attempt)
