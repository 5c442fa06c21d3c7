"""A rank's sub-communicators: one for each group that it leads or belongs to."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import NamedTuple

from mpi4py import MPI

from eddl.errors import EddlError
from eddl.runtimes.mpi.world import wait


class Channel(NamedTuple):
    """A communicator, with its members' ranks."""

    comm: MPI.Comm
    ranks: Sequence[int]  # of its members, as the roles know them


class Groups:
    """A rank's communicators.

    None is ever freed: a rank that was cut off may still have a message on its way in one.
    """

    def __init__(self, ranks: Sequence[int]) -> None:
        """Every rank makes one, at the same point of its start-up."""
        self.world = Channel(MPI.COMM_WORLD, ranks)
        self.forming = 0
        self._made: dict[tuple[int, ...], Channel] = {}
        self._current: list[Channel] = []
        # Open MPI makes a group with ordinary messages, which polling the world would steal.
        self._parent, request = MPI.COMM_WORLD.Idup()
        wait(request)

    @property
    def channels(self) -> list[Channel]:
        return [self.world, *self._made.values()]

    def shared_with(self, rank: int) -> Channel:
        return next((channel for channel in self._current if rank in channel.ranks), self.world)

    def form(
        self,
        groups: Sequence[Sequence[int]],
        post: Callable[[Callable[[], None]], None],
        then: Callable[[], None],
    ) -> None:
        """`post` hands a callback to the polling thread.

        Making a group blocks until its members are all there, and for ever if one never comes.
        So it gets a thread of its own.
        """
        if groups and MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise EddlError("Groups need an MPI that is built with MPI_THREAD_MULTIPLE support.")
        current = self._current = []
        new = [tuple(ranks) for ranks in groups if tuple(ranks) not in self._made]

        def formed(made: list[Channel]) -> None:
            self._made.update(zip(new, made, strict=True))
            current.extend(self._made[tuple(ranks)] for ranks in groups)
            then()

        def make() -> None:
            with suppress(MPI.Exception):  # a member has died, as the leader will find
                post(partial(formed, [self._create(ranks) for ranks in new]))
            self.forming -= 1

        self.forming += 1
        Thread(target=make, name="group", daemon=True).start()

    def _create(self, ranks: Sequence[int]) -> Channel:
        """`Create_group` needs only a group's members, where `Split` would need every rank."""
        places = [self.world.ranks.index(rank) for rank in ranks]
        # The head as the tag tells apart groups that are made at the same time.
        return Channel(self._parent.Create_group(self._parent.group.Incl(places), places[0]), ranks)
