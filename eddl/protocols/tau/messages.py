"""The two messages of a round, and the node that compresses them."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from eddl.codecs.wire import NO_VALUES, NOTHING, OPTIONAL, Frame
from eddl.nn import Vector
from eddl.nn.buffers import buffers_of
from eddl.node.compression import Compression, encode
from eddl.node.messages import Limits, Message, expect, expect_amounts
from eddl.node.node import Node, NodeContext
from eddl.node.port import Port


@dataclass(frozen=True, eq=False)
class Round(Message):
    """The order to take `tau` steps from these weights, on the node's own data."""

    direction = "down"

    id: int
    tau: int
    most_seconds: float  # that the steps may take. At least one is taken.
    keep_previous: bool  # the last round began with the best weights so far
    weights: Vector
    # Under a codec, these travel in place of the weights.
    patch: Frame = field(default_factory=lambda: NOTHING, metadata=OPTIONAL)
    origin: int = field(default=0, metadata=OPTIONAL)
    progress: float = field(default=0.0, metadata=OPTIONAL)  # of the run, under a schedule

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights, may_be_coded=True)
        expect_amounts(self.tau - 1, self.most_seconds, self.progress)


@dataclass(frozen=True, eq=False)
class Outcome(Message):
    """A node's weights after a round. Its losses and gradient are from the round's first batch."""

    direction = "up"

    id: int
    rows: int  # that it holds
    samples: int
    seconds: float
    loss: float
    best_loss: float  # NaN if it has no best weights, as are rho and beta without a gradient
    rho: float
    beta: float
    gradient: Vector
    weights: Vector
    patch: Frame = field(default_factory=lambda: NOTHING, metadata=OPTIONAL)
    gradient_patch: Frame = field(default_factory=lambda: NOTHING, metadata=OPTIONAL)

    def check(self, limits: Limits) -> None:
        limits.require_model(self.weights, may_be_coded=True)
        expect(len(self.gradient) <= limits.parameters, "its gradient is too long")
        expect_amounts(self.rows - 1, self.samples - 1, self.seconds)


class TauNode(Node):
    """A node that compresses rounds and outcomes with error feedback, if there is a codec.

    The gradient only serves an estimate, so nothing makes up for what its patch leaves out.
    """

    model_message = Round

    def __init__(self, port: Port, context: NodeContext) -> None:
        super().__init__(port, context)
        self._budget = self.config.method.fixed_budget(context.model_bytes)
        self._latest: Round | None = None  # that this rank has sent or been sent
        self._in_step: set[int] = set()

    def send(self, to: int, message: Message) -> None:
        post = partial(self._post, to)
        if not self.compression or to == self.rank:
            post(message)
        elif isinstance(message, Round):
            self._latest, afresh = message, to not in self._in_step
            self._in_step.discard(to)
            self._code(partial(self._pack_round, self.compression, to, message, afresh), post)
        elif isinstance(message, Outcome) and self._is_current(message):
            self._code(partial(self._pack_outcome, self.compression, message), post)
        elif isinstance(message, Outcome):  # it only shows that this node is free again
            post(replace(message, weights=NO_VALUES, gradient=NO_VALUES))
        else:
            post(message)

    def _accept(self, source: int, message: Message) -> None:
        deliver = partial(self._deliver, source)
        if not self.compression or source == self.rank:
            deliver(message)
        elif isinstance(message, Round):
            if not self._latest or message.id > self._latest.id:
                self._latest = message
                self._code(partial(self._unpack_round, self.compression, message), deliver)
        elif isinstance(message, Outcome) and self._latest and self._is_current(message):
            self._in_step.add(source)
            base = self._latest.weights
            self._code(partial(self._unpack_outcome, self.compression, message, base), deliver)
        else:
            deliver(message)

    def _is_current(self, outcome: Outcome) -> bool:
        return self._latest is not None and outcome.id == self._latest.id

    def _pack_round(self, codecs: Compression, to: int, order: Round, afresh: bool) -> Message:
        packed = codecs.downlink.pack(to, order.weights, self._budget, afresh)
        return replace(order, weights=NO_VALUES, patch=packed.patch, origin=packed.origin)

    def _unpack_round(self, codecs: Compression, order: Round) -> Message:
        return replace(order, weights=codecs.uplink.unpack(order.patch, order.origin, False))

    def _pack_outcome(self, codecs: Compression, outcome: Outcome) -> Message:
        gradient = np.pad(outcome.gradient, (0, len(outcome.weights) - len(outcome.gradient)))
        return replace(
            outcome,
            weights=NO_VALUES,
            gradient=NO_VALUES,
            patch=codecs.uplink.pack(outcome.weights, self._budget),
            gradient_patch=encode(codecs.up, gradient, self._budget)
            if len(outcome.gradient)
            else NOTHING,
        )

    def _unpack_outcome(self, codecs: Compression, outcome: Outcome, base: Vector) -> Message:
        network, patch = self.context.network, outcome.gradient_patch
        gradient = codecs.up.decode(patch) if len(patch) else NO_VALUES
        return replace(
            outcome,
            weights=codecs.downlink.unpack(outcome.patch, base),
            gradient=gradient[: network.size - buffers_of(network)],
        )
