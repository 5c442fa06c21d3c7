"""A rank's sends and receives in progress, and the ranks that MPI reports dead."""

import time
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from eddl.codecs.wire import Frame
from eddl.runtimes.mpi.groups import Channel, Groups
from eddl.runtimes.mpi.world import Broken, survives_deaths


class Tag(IntEnum):
    MESSAGE = 1  # between roles
    RECEIPT = 2
    NOTICE = 3  # between runtimes: a failure, a request to stop, a rank's usage, a copy


class Purpose(NamedTuple):
    peer: int | None
    then: Callable[[], None] | None = None


class Transfers:
    def __init__(
        self,
        groups: Groups,
        on_frame: Callable[[int, int, Frame], None],
        on_death: Callable[[int], None],
    ) -> None:
        self.dead: set[int] = set()
        self.active_at = time.monotonic()
        self._groups = groups
        self._on_frame = on_frame
        self._on_death = on_death
        self._requests: list[MPI.Request] = []
        self._purposes: list[Purpose] = []
        self._abandoned: list[MPI.Request] = []  # MPI may still hold their buffers
        self._status = MPI.Status()
        self._survives = survives_deaths()

    @property
    def is_idle(self) -> bool:
        return not self._requests

    def post(self, to: int, tag: Tag, frame: Frame, channel: Channel) -> None:
        if to not in self.dead:
            # mpi4py keeps the frame alive until the request completes.
            self._begin(partial(channel.comm.Issend, frame, channel.ranks.index(to), tag), to)

    def barrier(self) -> None:
        self._begin(self._groups.world.comm.Ibarrier, None)

    def poll(self) -> bool:
        """Advance the transfers, and say whether any began or ended."""
        began = [self._accept(channel) for channel in self._groups.channels]
        completions = self._collect() if self._requests else []
        for then in filter(None, completions):
            then()
        if active := any(began) or bool(completions):
            self.active_at = time.monotonic()
        return active

    def _begin(self, call: Callable[[], MPI.Request], peer: int | None) -> None:
        try:
            self._watch(call(), Purpose(peer))
        except MPI.Exception as error:
            self._survive(error)

    def _survive(self, error: MPI.Exception) -> None:
        """Without ULFM a peer's death may show here first, and is the end of the job."""
        if not self._survives:
            raise Broken.by(error) from error

    def _watch(self, request: MPI.Request, purpose: Purpose) -> None:
        self.active_at = time.monotonic()
        self._requests.append(request)
        self._purposes.append(purpose)

    def _accept(self, channel: Channel) -> bool:
        began = False
        try:
            while matched := channel.comm.Improbe(status=self._status):
                frame = np.empty(self._status.Get_count(MPI.BYTE), np.uint8)
                source = channel.ranks[self._status.source]
                arrived = partial(self._on_frame, source, self._status.tag, frame)
                self._watch(matched.Irecv(frame), Purpose(source, arrived))
                began = True
        except MPI.Exception as error:
            self._survive(error)
            # Until a death is acknowledged, no probe for any sender goes through.
            channel.comm.Ack_failed()
            for place in channel.comm.Get_failed().Translate_ranks(None, channel.comm.group):
                self._bury(channel.ranks[place])
        return began

    def _collect(self) -> list[Callable[[], None] | None]:
        statuses: list[MPI.Status] = []
        try:
            ended = MPI.Request.Testsome(self._requests, statuses if self._survives else None) or []
            sound = set(ended)
        except MPI.Exception as error:
            self._survive(error)
            # The indexes are lost with the exception, but the statuses come in their order.
            ended = [index for index, request in enumerate(self._requests) if not request]
            sound = {index for index, each in zip(ended, statuses, strict=False) if not each.error}
        ended = sorted(ended)
        completions = [self._purposes[index].then if index in sound else None for index in ended]
        for index in reversed(ended):
            del self._requests[index], self._purposes[index]
        return completions

    def _bury(self, rank: int) -> None:
        if rank in self.dead:
            return
        self.dead.add(rank)
        for index in reversed(range(len(self._requests))):
            if self._purposes[index].peer in (rank, None):
                self._abandoned.append(self._requests.pop(index))
                del self._purposes[index]
        self._on_death(rank)
