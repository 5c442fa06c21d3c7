"""The messages of gossip, and the node that compresses pushes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from eddl.codecs.wire import NO_VALUES, NOTHING, OPTIONAL, Frame, Indexes
from eddl.nn import Vector
from eddl.node.compression import Compression, Uplink
from eddl.node.messages import Control, Limits, Message, expect, expect_amounts
from eddl.node.node import Node, NodeContext
from eddl.node.port import Port


@dataclass(frozen=True, eq=False)
class Start(Message):
    """The order to gossip with these peers, from the end of this epoch."""

    epoch: int
    patience_seconds: float
    peers: Indexes
    weights: Vector

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights)
        limits.require_ranks(self.peers.tolist())
        expect_amounts(self.epoch, self.patience_seconds, len(self.peers) - 1)


@dataclass(frozen=True, eq=False)
class Push(Message):
    """Half of a peer's weight α, with its model."""

    direction = "both"

    alpha: float
    weights: Vector
    # Under a codec, these travel in place of the weights. Patches are applied by their number.
    patch: Frame = field(default_factory=lambda: NOTHING, metadata=OPTIONAL)
    origin: int = field(default=0, metadata=OPTIONAL)
    number: int = field(default=0, metadata=OPTIONAL)

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights, may_be_coded=True)
        expect(0 < self.alpha <= 1 + 1e-9, "its weight is impossible")


@dataclass(frozen=True)
class Acknowledgement(Control):
    """A Push or a PeerReport has arrived, so its sender has room for another."""

    of_push: bool


@dataclass(frozen=True)
class LapEnd(Message):
    """A peer has ended a lap, having pushed to the receiver this often in all."""

    lap: int
    pushes: int
    rows: int
    throughput: float
    available: bool

    def check(self, limits: Limits) -> None:
        expect_amounts(self.lap, self.pushes, self.rows - 1, self.throughput)


@dataclass(frozen=True, eq=False)
class PeerReport(Message):
    """A peer's weights for the record, and its work since the last."""

    lap: int
    final: bool
    epochs: int  # that it has ended
    samples: int
    loss: float
    seconds: float
    ratio: float  # of its entries, that it trains
    halted: bool
    building_seconds: float
    scoring_seconds: float
    skipped_share: float  # of its pushes, for which the link had no room
    alpha: float
    weights: Vector

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights)
        expect(0 < self.alpha <= 1 + 1e-9, "its weight is impossible")
        expect_amounts(self.lap, self.epochs, self.samples, self.seconds, self.ratio)
        expect_amounts(self.building_seconds, self.scoring_seconds, self.skipped_share)


class GossipNode(Node):
    """A node that sends each peer only what has changed since its last push there.

    That takes a mirror of the model for each peer, in each direction.
    """

    def __init__(self, port: Port, context: NodeContext) -> None:
        super().__init__(port, context)
        self._budget = self.config.method.fixed_budget(context.model_bytes)
        self._sent: Counter[int] = Counter()
        self._taken: Counter[int] = Counter()
        self._early: dict[tuple[int, int], Push] = {}  # a small patch can overtake a large one
        self._mirrors: dict[int, Uplink] = {}

    def send(self, to: int, message: Message) -> None:
        if self.compression and isinstance(message, Push):
            self._sent[to] += 1
            pack = partial(
                self._pack, self.compression, to, replace(message, number=self._sent[to])
            )
            self._code(pack, partial(self._post, to))
        else:
            self._post(to, message)

    def _accept(self, source: int, message: Message) -> None:
        if not (self.compression and isinstance(message, Push)):
            self._deliver(source, message)
            return
        mirror = self._mirrors.setdefault(source, self.compression.new_uplink())
        self._early[source, message.number] = message
        while push := self._early.pop((source, self._taken[source] + 1), None):
            self._taken[source] += 1
            self._code(partial(self._unpack, mirror, push), partial(self._deliver, source))

    def _pack(self, codecs: Compression, to: int, push: Push) -> Message:
        packed = codecs.downlink.pack(to, push.weights, self._budget)
        return replace(push, weights=NO_VALUES, patch=packed.patch, origin=packed.origin)

    def _unpack(self, mirror: Uplink, push: Push) -> Message:
        return Push(push.alpha, mirror.unpack(push.patch, push.origin, False))
