"""How long a job may take, from its workers' measured speed and the link's measured delay."""

from eddl.policies.profiler import Profiler
from eddl.policies.topology import Tree

SLACK_SECONDS = 1.0
COMPUTE_FACTOR = 3.0
EXCHANGE_FACTOR = 1.5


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

    def allowed_seconds(self, member: Tree, samples: int) -> float | None:
        """None until its speed is known."""
        paces = [self._profiler.measured(rank) for rank in member.ranks]
        if not all(paces):
            return None
        compute = max(paces) * samples / len(paces)
        exchange = self.exchange_seconds(member.rank)
        return SLACK_SECONDS + COMPUTE_FACTOR * compute + EXCHANGE_FACTOR * exchange
