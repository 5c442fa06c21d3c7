"""When a job is restarted, and on which hosts. It does no I/O, and both supervisors follow it.

A host is known by the rank that it had at first.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from eddl.config import Config
from eddl.config.devices import RecoverySettings
from eddl.errors import EddlError
from eddl.node.protocol import Observer

JOINED = "a host joined"


@dataclass(frozen=True)
class Restart:
    """The step from one job of a run to the next."""

    cause: str
    at: float  # seconds into training, when the last job ended
    before: Sequence[int]  # the hosts then
    hosts: Sequence[int]  # those now, the leader's first
    from_copy: bool = False

    def log(self, observer: Observer, checkpoint_at: float) -> None:
        workers = len(self.hosts) - 1
        repeated = max(0.0, self.at - checkpoint_at)
        observer.event(
            "restart",
            cause=self.cause,
            workers=workers,
            repeated_seconds=repeated,
            hosts=[*self.hosts],
        )
        for host in sorted({*self.before} ^ {*self.hosts}):
            observer.event("join" if host in self.hosts else "loss", rank=host, workers=workers)
        if self.hosts[0] != self.before[0]:
            observer.event("handover", rank=self.hosts[0], previous=self.before[0])


class Broken(EddlError):
    """A rank has died or stalled where the job cannot go on without it. A new job may."""

    @classmethod
    def by(cls, error: Exception) -> "Broken":
        return cls(f"MPI lost touch with a rank ({str(error).splitlines()[0]})")


class GaveUp(EddlError):
    """The end of restarts. The last checkpoint stands."""


def leader_first(first: int, hosts: Collection[int]) -> list[int]:
    return sorted(hosts, key=lambda host: (host != first, host))


class Recovery:
    """The restart policy of one run."""

    def __init__(self, settings: RecoverySettings) -> None:
        self.copy_on: int | None = None  # the host that has a second copy of the checkpoint
        self._most_restarts = settings.restarts
        self._failures = 0

    def count(self, cause: str) -> None:
        """A job has ended early. Taking in a host is no failure, and uses up no restart."""
        self._failures += cause != JOINED
        if self._failures > (most := self._most_restarts):
            restarts = "1 restart" if most == 1 else f"{most} restarts"
            raise GaveUp(f"Giving up after {restarts} (recovery.restarts), since {cause}.")

    def restart(
        self,
        cause: str,
        at: float,
        before: Sequence[int],
        answering: Collection[int],
        disk_lost: bool = False,
        arrange: Callable[[int, Collection[int]], list[int]] = leader_first,
    ) -> Restart:
        """Rank 0 stays where the run's folder is, or else goes where its copy is."""
        if not answering:
            raise GaveUp(f"No host answers, after {cause}.")
        preferred = [None if disk_lost else before[0], self.copy_on, min(answering)]
        first = next(host for host in preferred if host is not None and host in answering)
        hosts = arrange(first, answering)
        return Restart(cause, at, before, hosts, first != before[0] and first == self.copy_on)


def ranks_of(hosts: Sequence[int]) -> list[int]:
    """A host keeps its rank, and so its settings, whoever else is gone. But the first is rank 0."""
    return [0, *(host or hosts[0] for host in hosts[1:])]


def workers_of(ranks: Sequence[int], config: Config) -> list[int]:
    """Rank 0 trains only if it was meant to be alone, or holds data."""
    if config.keeps_data_on_nodes:
        holders = set(config.holders)
        return sorted(rank for rank in ranks if rank in holders or (rank and config.data.is_own))
    return sorted(ranks[1:]) or ([] if config.workers else [0])


def no_worker_left(config: Config) -> str:
    seconds = config.recovery.wait_seconds
    return f"No worker is left, and none came within {seconds:g} s (recovery.wait_seconds)."
