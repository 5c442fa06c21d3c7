"""When a job is late, and what the leader does about it.

The first result counts. A sync round keeps a batch for a late worker until that worker is lost, so
a short delay does not change the weights. Under `straggler_factor` a round goes on without a late
job instead, unless its node has rows of its own.
"""

from functools import partial

from eddl.algorithms.topology import Tree
from eddl.node.membership import Membership
from eddl.node.node import Node
from eddl.node.protocol import Observer
from eddl.protocols.jobs.assignment import Attempt
from eddl.protocols.jobs.scheduler import Scheduler
from eddl.protocols.jobs.sizing import Profiler

SLACK_SECONDS = 1.0
LEAST_GRACE_SECONDS = 0.2  # an operating system delays any process by less
UNKNOWN_SLOWDOWN = 20  # of a worker that has not reported yet, against a typical one
COMPUTE_FACTOR = 3.0
EXCHANGE_FACTOR = 1.5
LATEST_EXCHANGE_FACTOR = 1.1


class Deadlines:
    """How long a job may take, from its workers' measured speed and the link's measured delay."""

    def __init__(self, profiler: Profiler, members: int) -> None:
        self._profiler = profiler
        self._decay = 0.5 ** (1 / members)  # a slow exchange counts half after a round of jobs
        self._slowest = 0.0
        self._last: dict[int, float] = {}

    def record(self, rank: int, exchange_seconds: float) -> None:
        """The part of a job's life that was not compute."""
        self._slowest = max(exchange_seconds, self._decay * self._slowest)
        self._last[rank] = exchange_seconds

    def exchange_seconds(self, rank: int) -> float:
        """All share the leader's link, so what has just held up one may hold up any."""
        return max(self._slowest, self._last.get(rank, 0.0))

    def knows(self, member: Tree) -> bool:
        return all(map(self._profiler.knows, member.ranks))

    def expected_seconds(self, member: Tree, samples: int) -> float:
        """Of a member whose speed is known."""
        paces = self._profiler.seconds_per_sample(member.ranks).values()
        return max(paces) * samples / len(paces) + self.exchange_seconds(member.rank)

    def allowed_seconds(self, member: Tree, samples: int, expected_exchange: float) -> float | None:
        """None while no speed is known. `expected_exchange` is from when the job was issued."""
        if not self._profiler.knows_any:
            return None
        paces = [
            seconds if self._profiler.knows(rank) else UNKNOWN_SLOWDOWN * seconds
            for rank, seconds in self._profiler.seconds_per_sample(member.ranks).items()
        ]
        compute = max(paces) * samples / len(paces)
        # Other jobs may have shown since then that the link has become slower.
        latest = LATEST_EXCHANGE_FACTOR * self.exchange_seconds(member.rank)
        exchange = max(EXCHANGE_FACTOR * expected_exchange, latest)
        return SLACK_SECONDS + COMPUTE_FACTOR * compute + exchange


class Timeouts:
    """The timers of jobs. At a deadline its workers get heartbeats, and another gets a copy."""

    def __init__(
        self, node: Node, membership: Membership, deadlines: Deadlines, observer: Observer
    ) -> None:
        self._node = node
        self._membership = membership
        self._deadlines = deadlines
        self._observer = observer

    def follow(self, scheduler: Scheduler, attempt: Attempt) -> None:
        if not self._deadlines.knows(attempt.member):  # its deadline is far off
            self._membership.keep_calling(attempt.member.ranks, lambda: scheduler.awaits(attempt))
        elif factor := self._node.config.method.straggler_factor:
            expected = self._deadlines.expected_seconds(attempt.member, attempt.assignment.samples)
            self._drop_after(max(LEAST_GRACE_SECONDS, factor * expected), scheduler, attempt)
        self._check(scheduler, attempt, self._deadlines.exchange_seconds(attempt.member.rank))

    def _drop_after(self, seconds: float, scheduler: Scheduler, attempt: Attempt) -> None:
        """If most are late, the link or the leader is at fault, so it waits as long again."""

        def is_needed() -> bool:
            return scheduler.awaits(attempt) and attempt.assignment.is_open

        def drop() -> None:
            if is_needed() and scheduler.drop(attempt):
                self._observer.event("straggler", rank=attempt.member.rank, seconds=seconds)
            elif is_needed():
                self._drop_after(seconds, scheduler, attempt)

        self._node.after(seconds, drop, is_needed)

    def _check(self, scheduler: Scheduler, attempt: Attempt, exchange: float) -> None:
        if not scheduler.awaits(attempt):
            return
        allowed = self._deadlines.allowed_seconds(
            attempt.member, attempt.assignment.samples, exchange
        )
        age = self._node.now() - attempt.issued_at
        left = max(SLACK_SECONDS, age) if allowed is None else allowed - age
        if left > 1e-6:
            check = partial(self._check, scheduler, attempt, exchange)
            self._node.after(left, check, partial(scheduler.awaits, attempt))
            return
        self._membership.keep_calling(attempt.member.ranks, lambda: scheduler.awaits(attempt), 0.0)
        if attempt.assignment.is_open:
            self._observer.event("overdue", rank=attempt.member.rank, seconds=allowed)
            scheduler.cover(attempt)

    def returned(self, attempt: Attempt) -> None:
        compute = max(report.compute_seconds for report in attempt.reports)
        life = self._node.now() - attempt.issued_at
        self._deadlines.record(attempt.member.rank, max(0.0, life - compute))
