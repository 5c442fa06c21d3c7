"""A rank's word on itself: it answers calls, and says when it stands by or comes back."""

from dataclasses import replace
from math import inf

from eddl.config import Config
from eddl.roles.messages import Message, Ping, Regroup, Status
from eddl.roles.port import Port

LOOK_SECONDS = 1.0
BUSY_LOOKS = 2  # in a row, before it withdraws
IDLE_LOOKS = 5  # before it returns


class Presence:
    def __init__(self, port: Port, config: Config) -> None:
        self._port = port
        self._settings = config.presence
        self._schedule = config.schedule()
        self._listeners = {0}
        self._said_available = True
        self._busy = False
        self._contrary_looks = 0

    def start(self) -> None:
        now, rank = self._port.now(), self._port.rank
        own = [fault for fault in self._schedule.faults if fault.rank == rank]
        for at in {at for fault in own for at in (fault.at, fault.until) if now <= at < inf}:
            self._port.after(at - now + 1e-6, self._announce)
        if rank and (self._settings.max_load or self._settings.standby_file):
            self._look()
        else:
            self._announce()

    def receive(self, source: int, message: Message) -> None:
        new_leader = isinstance(message, Regroup) and source not in self._listeners
        if new_leader or isinstance(message, Ping):
            self._announce()
            self._listeners.add(source)
            self._port.send(source, self.status())

    def is_available(self) -> bool:
        """As it last said."""
        return self._said_available

    def status(self) -> Status:
        now = self._port.now()
        status = self._port.device.status(now)
        away = self._busy or self._schedule.is_away(self._port.rank, now)
        return replace(status, available=status.available and not away)

    def _look(self) -> None:
        overloaded = self.status().load > (self._settings.max_load or inf)
        self._contrary_looks = self._contrary_looks + 1 if overloaded != self._busy else 0
        if self._contrary_looks >= (IDLE_LOOKS if self._busy else BUSY_LOOKS):
            self._busy, self._contrary_looks = overloaded, 0
        self._announce()
        self._port.after(LOOK_SECONDS, self._look)

    def _announce(self) -> None:
        if (status := self.status()).available != self._said_available:
            self._said_available = status.available
            for rank in sorted(self._listeners):
                self._port.send(rank, status)
