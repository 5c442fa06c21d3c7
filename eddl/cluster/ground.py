"""The machines that a supervisor runs its jobs on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from eddl.cluster import leftovers

Command = tuple[Sequence[str], Mapping[str, str]]  # and its environment


class Ground(ABC):
    """A host holds one rank, and is known by the rank that it had at first."""

    def __init__(self, hosts: Iterable[int]) -> None:
        self.hosts = set(hosts)  # those thought to answer

    @abstractmethod
    def job(
        self, hosts: Sequence[int], python_arguments: Sequence[str]
    ) -> AbstractContextManager[Command]:
        """Rank 0 runs on the first host."""

    def arranged(self, first: int) -> list[int]:
        return sorted(self.hosts, key=lambda host: (host != first, host))

    def name_of(self, host: int) -> str | None:
        """Of its machine, if that may be another than this one."""
        return None

    def look(self, hosts: Sequence[int]) -> None:
        """Called often while a job runs on these. It may add to `hosts`, but must not block."""
        return

    def regather(self, token: str) -> None:
        """After a job that did not end well: clear the other machines, and see which answer."""
        return

    def clear(self, token: str) -> None:
        """End every process that is left of a job on this machine."""
        leftovers.kill(leftovers.ranks_of_job(token))

    def reject(self, hosts: set[int]) -> None:
        """A job could not start with these newcomers."""
        self.hosts -= hosts

    def plug(self, host: int) -> None:
        self.hosts.add(host)

    def unplug(self, host: int, power_too: bool) -> None:
        raise NotImplementedError("the config allows such faults only on the testbed")
