"""A rank's sub-communicators: one for each group that it leads or belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI

from eddl.errors import EddlError
from eddl.runtimes.mpi.world import wait


class Channel(NamedTuple):
    comm: MPI.Comm
    ranks: Sequence[int]  # in the world, of each of its members


class Groups:
    def __init__(self) -> None:
        """Every rank makes one, at the same point of its start-up."""
        self.world = Channel(MPI.COMM_WORLD, range(MPI.COMM_WORLD.size))
        self.channels: list[Channel] = []
        self.forming = False
        # Open MPI makes a group with ordinary messages, which polling the world would steal.
        self._parent, request = MPI.COMM_WORLD.Idup()
        wait(request)

    def shared_with(self, rank: int) -> Channel:
        return next((channel for channel in self.channels if rank in channel.ranks), self.world)

    def disband(self) -> None:
        """From the polling thread, before `form`."""
        self.forming = True
        while self.channels:
            self.channels.pop().comm.Free()

    def form(self, groups: Sequence[Sequence[int]]) -> None:
        """Blocks until the members have called it too, so it runs beside the polling thread.

        `Create_group` needs only a group's members, where `Split` would need every rank.
        """
        if groups and MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise EddlError("Groups need an MPI that is built with MPI_THREAD_MULTIPLE support.")
        parent = self._parent
        # The head's rank as the tag tells apart groups that are made at the same time.
        self.channels = [
            Channel(parent.Create_group(parent.group.Incl(ranks), tag=ranks[0]), ranks)
            for ranks in groups
        ]
        self.forming = False
