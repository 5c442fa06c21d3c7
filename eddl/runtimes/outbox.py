"""The order in which a node sends. Both runtimes use it.

A node sends one model at a time. Sending to all at once would keep equal workers in lockstep,
waste the overlap of one's compute with another's transfer, and overflow the link's queue.
A send ends with the receiver's receipt: MPI calls it complete while it is still in TCP's buffer.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from eddl.roles.messages import Message
from eddl.roles.port import Port

BULK_BYTES = 8_192  # smaller messages go at once, and get no receipt

# A receiver has stalled when it takes this many times as long as the slowest recent transfer.
PATIENCE = 4
LEAST_PATIENCE_SECONDS = 1.0
FIRST_SECONDS_PER_BYTE = 8 / 20e6  # until a transfer has been timed


class Transfer(NamedTuple):
    sent_at: float
    size: int
    patience_seconds: float


class Outbox:
    def __init__(self, port: Port, transmit: Callable[[int, Message], None]) -> None:
        self._port = port
        self._transmit = transmit
        self._queue: list[tuple[int, Message, int]] = []
        self._unreceipted: dict[int, Transfer] = {}  # by receiver
        self._current: Transfer | None = None  # what the queue waits for
        self._seconds_per_byte: deque[float] = deque(maxlen=8)

    @property
    def is_busy(self) -> bool:
        return self._current is not None

    def put(self, to: int, message: Message, size: int) -> None:
        if size < BULK_BYTES:
            self._transmit(to, message)
        else:
            self._queue.append((to, message, size))
            self._send_next()

    def receipt(self, receiver: int) -> None:
        if transfer := self._unreceipted.pop(receiver, None):
            # One that was cut off for a minute says little about the link.
            seconds = min(self._port.now() - transfer.sent_at, 2 * transfer.patience_seconds)
            self._seconds_per_byte.append(seconds / transfer.size)
            self._move_on(transfer)

    def forget(self, receiver: int) -> None:
        """It is dead."""
        self._queue = [each for each in self._queue if each[0] != receiver]
        if transfer := self._unreceipted.get(receiver):
            self._move_on(transfer)

    def _move_on(self, transfer: Transfer) -> None:
        if self._current is transfer:
            self._current = None
        self._send_next()

    def _send_next(self) -> None:
        if self._current:
            return
        ready = (i for i, (to, _, _) in enumerate(self._queue) if to not in self._unreceipted)
        if (index := next(ready, None)) is None:
            return
        to, message, size = self._queue.pop(index)
        expected = size * max(self._seconds_per_byte, default=FIRST_SECONDS_PER_BYTE)
        patience = max(LEAST_PATIENCE_SECONDS, PATIENCE * expected)
        transfer = Transfer(self._port.now(), size, patience)
        self._current = self._unreceipted[to] = transfer
        self._port.after(
            patience, partial(self._move_on, transfer), lambda: self._current is transfer
        )
        self._transmit(to, message)
