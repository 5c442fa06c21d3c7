"""A rank as its roles see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model
from eddl.node.compression import Compression, Origin
from eddl.node.learner import Learner
from eddl.node.ledger import Holdings
from eddl.node.membership import Presence
from eddl.node.messages import Limits, Message, Traffic
from eddl.node.port import Port, Role
from eddl.parts import is_plugin

T = TypeVar("T")


@dataclass(frozen=True)
class NodeContext:
    """What a rank knows of the run before training begins."""

    config: Config
    network: Model
    schema: Schema
    entries: Entries  # all training rows, or this node's own
    workers: Sequence[int]  # the ranks that train
    model_bytes: int
    holdings: Holdings | None = None  # if one ledger counts rows that stay on their nodes
    origin: Origin | None = None  # if there is a codec

    @property
    def rows(self) -> int:
        """How many row numbers there are."""
        return self.holdings.rows if self.holdings else len(self.entries)


class Node:
    """One rank: its roles, its learner and its codecs, on top of the runtime's port.

    It checks what arrives, and hands it to every role. No call blocks, and callbacks run one at a
    time, so roles need no locks. `Port` describes `now`, `after`, `train` and `aggregate`.
    """

    def __init__(self, port: Port, context: NodeContext) -> None:
        config = self.config = context.config
        self.context, self.rank, self.device = context, port.rank, port.device
        self.now, self.after, self.cpu_seconds = port.now, port.after, port.cpu_seconds
        self.train, self.aggregate, self.form_groups = port.train, port.aggregate, port.form_groups
        self.roles: list[Role] = []
        self.learner = Learner(context, port.rank)
        self.compression = context.origin and Compression(
            *config.build_codecs(context.network, port.rank), context.origin
        )
        self.presence = Presence(self, config)
        self.parts: dict[str, Any] = {"rule": self.learner.rule}  # whose state this rank saves
        if is_plugin(config.optimizer.name):
            self.parts["optimizer"] = self.learner.optimizer
        if self.compression:
            self.parts |= {"up": self.compression.up, "down": self.compression.down}
        self._port = port
        self._delay_seconds = config.net.delay_ms / 1000
        ranks = frozenset([0, *context.workers])
        self._limits = Limits(context.network.size, context.rows, ranks, bool(self.compression))

    @property
    def traffic_bytes(self) -> int:
        return self._port.traffic_bytes

    def send(self, to: int, message: Message) -> None:
        """Queue a message. One to this rank itself never touches the network."""
        self._post(to, message)

    def receive(self, source: int, message: Message) -> None:
        """From the port."""
        port = self._port
        if source != self.rank:
            message.check(self._limits)
            if message.direction == "up":
                port.bytes_up += port.size(message)
        if isinstance(message, Traffic):
            port.bytes_up += message.up
            port.bytes_down += message.down
        else:
            self._accept(source, message)

    def _accept(self, source: int, message: Message) -> None:
        """A protocol's own node may decompress a message here, or drop it."""
        self._deliver(source, message)

    def _deliver(self, source: int, message: Message) -> None:
        for role in self.roles:
            role.receive(source, message)

    def _code(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """A codec's pass over the model takes as long as folding in an update, on that thread."""
        if self.compression:
            self.aggregate(work, 1, then)
        else:
            then(work())

    def _post(self, to: int, message: Message) -> None:
        if to == self.rank or message.is_control:
            self._port.send(to, message)
            return
        self._count(to, message)
        if self._delay_seconds:
            self.after(self._delay_seconds, partial(self._port.send, to, message))
        else:
            self._port.send(to, message)

    def _count(self, to: int, message: Message) -> None:
        """A parent counts its children's traffic, and reports it ahead of its own update."""
        port = self._port
        if message.direction in ("down", "both"):
            size = port.size(message)
            port.bytes_down += size
            port.bytes_up += size if message.direction == "both" else 0
        if self.rank and (to == 0 or message.direction == "up") and port.bytes_down + port.bytes_up:
            port.send(0, Traffic(port.bytes_up, port.bytes_down))
            port.bytes_up = port.bytes_down = 0
