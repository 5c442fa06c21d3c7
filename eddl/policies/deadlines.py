"""How long a job may take, from its workers' measured speed and the link's measured delay."""

from eddl.policies.profiler import Profiler
from eddl.policies.topology import Tree

SLACK_SECONDS = 1.0
UNKNOWN_SLOWDOWN = 20  # of a worker that has not reported yet, against a typical one
COMPUTE_FACTOR = 3.0
EXCHANGE_FACTOR = 1.5
LATEST_EXCHANGE_FACTOR = 1.1


class Deadlines:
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
