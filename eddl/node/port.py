"""The seam between roles and runtimes, and the order in which both runtimes send."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from eddl.codecs.wire import WireFormat
from eddl.node.messages import Message, Status

T = TypeVar("T")


class Contention(NamedTuple):
    """What other programs use of a machine."""

    cpu: float = 0.0  # a share of all cores
    network_mbps: float = 0.0
    disk_mbps: float = 0.0


class Device(Protocol):
    """What a node knows of its machine."""

    def status(self, now: float) -> Status:
        """It is unavailable only if its owner says so. Load is the worker's to judge."""

    def contention(self, now: float) -> Contention:
        """Over the last half second or so."""

    def link_is_busy(self) -> bool:
        """Whether data has been crossing the link, so that an answer may be stuck behind it."""


class Port(Protocol):
    """All that a role can ask of the world. No call blocks, and callbacks run one at a time."""

    rank: int
    traffic_bytes: int  # sent plus received
    bytes_up: int  # of updates and of models, which its node has counted and not passed on
    bytes_down: int
    device: Device
    wire: WireFormat[Message]

    def attach(self, node: "Role", wire: WireFormat[Message]) -> None:
        """Hand every message that arrives to this node."""

    def size(self, message: Message) -> int:
        """The bytes that it takes on the link."""

    def now(self) -> float:
        """Seconds on this node's clock."""

    def cpu_seconds(self) -> float:
        """The processor time that this node has used."""

    def form_groups(self, groups: Sequence[Sequence[int]], then: Callable[[], None]) -> None:
        """Replace this node's groups. Jobs and updates within a group use its own channel.

        Every member must ask for a group too, with the same ranks in the same order.
        """

    def send(self, to: int, message: Message) -> None:
        """Queue a message. One to the node's own rank never touches the network."""

    def after(
        self, seconds: float, then: Callable[[], None], needed: Callable[[], bool] | None = None
    ) -> None:
        """Set a timer. It may be dropped if `needed` says no, which must then be for good."""

    def train(self, work: Callable[[], T], samples: int, then: Callable[[T, float], None]) -> None:
        """Run `work` at the device's pace. `then` gets its result and the seconds it took."""

    def aggregate(self, work: Callable[[], T], updates: int, then: Callable[[T], None]) -> None:
        """Run `work`, which folds in this many updates, beside any training."""


class Role(Protocol):
    """One of a node's jobs, such as leading or training. It only reacts to messages and timers."""

    def receive(self, source: int, message: Message) -> None:
        """Every role on a node sees every message, and ignores those meant for the others."""


BULK_BYTES = 8_192  # smaller messages go at once, and get no receipt

# A receiver has stalled when it takes this many times as long as the slowest recent transfer.
PATIENCE = 4
LEAST_PATIENCE_SECONDS = 1.0
WINDOW_BYTES = 100_000  # of patches in flight together, so that each does not wait a round trip
FIRST_SECONDS_PER_BYTE = 8 / 20e6  # until a transfer has been timed


class Transfer(NamedTuple):
    """A large message that has been sent, and has no receipt yet."""

    sent_at: float
    size: int
    patience_seconds: float


class Outbox:
    """A node's queue of large messages, which go one at a time unless they are compressed.

    Sending to all at once, as `net.sends=concurrent` does, keeps equal workers in lockstep, wastes
    the overlap of one's compute with another's transfer, and overflows the link's queue. A send
    ends with the receiver's receipt, since MPI calls it complete while it is still in TCP's buffer.
    """

    def __init__(
        self, port: Port, transmit: Callable[[int, Message], None], is_serial: bool = True
    ) -> None:
        self._port = port
        self._is_serial = is_serial
        self._transmit = transmit
        self._queue: list[tuple[int, Message, int]] = []
        self._unreceipted: dict[int, Transfer] = {}  # by receiver
        self._awaited: list[Transfer] = []  # what the queue waits for
        self._seconds_per_byte: deque[float] = deque(maxlen=8)

    @property
    def is_busy(self) -> bool:
        return bool(self._awaited)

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
        """Drop all messages queued for a rank that has died."""
        self._queue = [each for each in self._queue if each[0] != receiver]
        if transfer := self._unreceipted.get(receiver):
            self._move_on(transfer)

    def _move_on(self, transfer: Transfer) -> None:
        self._awaited = [each for each in self._awaited if each is not transfer]
        self._send_next()

    def _send_next(self) -> None:
        ready = (i for i, (to, _, _) in enumerate(self._queue) if to not in self._unreceipted)
        if (index := next(ready, None)) is None:
            return
        to, message, size = self._queue[index]
        window = WINDOW_BYTES if len(getattr(message, "patch", ())) else 0
        under_way = sum(each.size for each in self._awaited)
        if self._is_serial and self._awaited and size + under_way > window:
            return
        del self._queue[index]
        expected = size * max(self._seconds_per_byte, default=FIRST_SECONDS_PER_BYTE)
        patience = max(LEAST_PATIENCE_SECONDS, PATIENCE * expected)
        transfer = Transfer(self._port.now(), size, patience)
        self._unreceipted[to] = transfer
        self._awaited.append(transfer)
        self._port.after(
            patience, partial(self._move_on, transfer), lambda: transfer in self._awaited
        )
        self._transmit(to, message)
        self._send_next()
