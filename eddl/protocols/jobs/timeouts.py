"""Each worker's speed, how long its job may take, and what happens when that has passed."""

from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

from eddl.algorithms.topology import Tree
from eddl.node.membership import Membership
from eddl.node.node import Node
from eddl.node.protocol import Observer
from eddl.protocols.jobs.messages import Report

SMOOTHING = 0.3  # the newest report's weight, if it is as large as the others


if TYPE_CHECKING:
    from eddl.protocols.jobs.scheduler import Attempt, Scheduler


class Profiler:
    """Each worker's speed, as its reports show it."""

    def __init__(self) -> None:
        self._seconds_per_sample: dict[int, float] = {}
        self._samples: dict[int, float] = {}

    def knows(self, worker: int) -> bool:
        return worker in self._samples

    @property
    def knows_any(self) -> bool:
        return bool(self._samples)

    def record(self, worker: int, samples: int, seconds: float) -> None:
        new = max(seconds, 1e-9) / samples
        old = self._seconds_per_sample.get(worker, new)
        usual = self._samples.get(worker, samples)
        self._samples[worker] = usual = usual + SMOOTHING * (samples - usual)
        self._seconds_per_sample[worker] = old + SMOOTHING * (samples / usual) * (new - old)

    def record_all(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self.record(report.worker, report.samples, report.compute_seconds)

    def seconds_per_sample(self, workers: Sequence[int]) -> dict[int, float]:
        """A worker that has not reported yet is taken to be typical."""
        known = self._seconds_per_sample
        typical = 1.0 if all(map(self.knows, workers)) else median(known.values() or [1.0])
        return {worker: known.get(worker, typical) for worker in workers}

    def relative_speeds(self, workers: Sequence[int]) -> dict[int, float]:
        """1 for the fastest."""
        seconds = self.seconds_per_sample(workers)
        fastest = min(seconds.values())
        return {worker: fastest / each for worker, each in seconds.items()}


SLACK_SECONDS = 1.0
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
    """When a job misses its deadline, this sends its workers heartbeats and another a copy."""

    def __init__(
        self, node: Node, membership: Membership, deadlines: Deadlines, observer: Observer
    ) -> None:
        self._node = node
        self._membership = membership
        self._deadlines = deadlines
        self._observer = observer

    def follow(self, scheduler: "Scheduler", attempt: "Attempt") -> None:
        if not self._deadlines.knows(attempt.member):  # its deadline is far off
            self._membership.keep_calling(attempt.member.ranks, lambda: scheduler.awaits(attempt))
        self._check(scheduler, attempt, self._deadlines.exchange_seconds(attempt.member.rank))

    def _check(self, scheduler: "Scheduler", attempt: "Attempt", exchange: float) -> None:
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
        if not attempt.assignment.answer:
            self._observer.event("overdue", rank=attempt.member.rank, seconds=allowed)
            scheduler.cover(attempt)

    def returned(self, attempt: "Attempt") -> None:
        compute = max(report.compute_seconds for report in attempt.reports)
        life = self._node.now() - attempt.issued_at
        self._deadlines.record(attempt.member.rank, max(0.0, life - compute))
