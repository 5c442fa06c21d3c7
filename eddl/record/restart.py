"""A restart by the supervisor, real or simulated, and how it enters the record."""

from collections.abc import Sequence
from dataclasses import dataclass

from eddl.config import Config
from eddl.roles.records import Observer


@dataclass(frozen=True)
class Restart:
    cause: str
    at: float  # seconds into training, when the last job ended
    before: Sequence[int]  # the hosts then, each known by the rank that it had at first
    hosts: Sequence[int]  # those now, the leader's first
    from_copy: bool = False

    def log(self, observer: Observer, checkpoint_at: float) -> None:
        workers = len(self.hosts) - 1
        repeated = max(0.0, self.at - checkpoint_at)
        observer.event("restart", cause=self.cause, workers=workers, repeated_seconds=repeated)
        for host in sorted({*self.before} ^ {*self.hosts}):
            observer.event("join" if host in self.hosts else "loss", rank=host, workers=workers)
        if self.hosts[0] != self.before[0]:
            observer.event("handover", rank=self.hosts[0], previous=self.before[0])


def ranks_of(hosts: Sequence[int]) -> list[int]:
    """A host keeps its rank, and so its settings, whoever else is gone. But the first is rank 0."""
    return [0, *(host or hosts[0] for host in hosts[1:])]


def workers_of(ranks: Sequence[int], config: Config) -> list[int]:
    """Rank 0 trains only if it was meant to be alone, or holds data."""
    if config.method.keeps_data_on_nodes:
        holders = set(config.holders)
        return sorted(rank for rank in ranks if rank in holders or (rank and config.data.is_own))
    return sorted(ranks[1:]) or [0] * (not config.workers)


def gave_up(cause: str, restarts: int) -> str:
    count = f"{restarts} restart{'s' * (restarts != 1)}"
    return f"Giving up after {count} (recovery.restarts), since {cause}."
