"""A rank as its roles see it, and the local step that every protocol takes on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from eddl.algorithms.built_ins import LOCAL_RULES
from eddl.algorithms.drift import score_shift
from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.data.augmentation import augmented
from eddl.nn import Model, Optimizer, Vector
from eddl.nn.buffers import buffers_of
from eddl.nn.network import Network
from eddl.nn.noise import seed_generators, step_seed
from eddl.nn.optimizers import Whitened
from eddl.node.compression import Compression, Origin
from eddl.node.held_out import HeldOut
from eddl.node.ledger import Holdings
from eddl.node.membership import Presence
from eddl.node.messages import Limits, Message, Traffic
from eddl.node.port import Port, Role
from eddl.parts import is_plugin

T = TypeVar("T")

Batch = NDArray[np.integer[Any]]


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
    held_out: HeldOut | None = None  # if this node has test rows that no other has

    @property
    def rows(self) -> int:
        """How many row numbers there are."""
        return self.holdings.rows if self.holdings else len(self.entries)


class Node:
    """One rank: its roles, its learner and its codecs, on top of the runtime's port.

    It checks what arrives, and hands it to every role. No call blocks, and callbacks run one at a
    time, so roles need no locks. `Port` describes `now`, `after`, `train` and `aggregate`.
    """

    model_message: Any = None  # the kind whose `weights` are the global model, if any is

    def __init__(self, port: Port, context: NodeContext) -> None:
        config = self.config = context.config
        self.context, self.rank, self.device = context, port.rank, port.device
        self.now, self.after, self.cpu_seconds = port.now, port.after, port.cpu_seconds
        self.train, self.aggregate, self.form_groups = port.train, port.aggregate, port.form_groups
        self.roles: list[Role] = []
        self.learner = Learner(context, port.rank)
        self.compression: Compression | None = None
        if context.origin:
            codecs = config.build_codecs(context.network, port.rank)
            self.compression = Compression(*codecs, context.origin)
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

    def model_in(self, source: int, message: Message) -> Vector | None:
        """The global model that a message has brought, without this node's own unsent steps."""
        if type(message) is not self.model_message or (self.rank and source == self.rank):
            return None
        is_coded = self.compression and source != self.rank
        return self.compression.uplink.mirror if is_coded else message.weights  # type: ignore[attr-defined, union-attr]

    def _accept(self, source: int, message: Message) -> None:
        """A protocol's own node may decompress a message here, or drop it."""
        self._deliver(source, message)

    def _deliver(self, source: int, message: Message) -> None:
        for role in tuple(self.roles):  # one may add or remove another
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


class Learner:
    """A node's local step: its optimiser and its local rule, on its rows.

    A batch is an array of row numbers. Use it from one thread at a time, as `Node.train` does.
    """

    def __init__(self, context: NodeContext, rank: int) -> None:
        config, self._network = context.config, context.network
        self.rule = config.build_part(LOCAL_RULES, self._network, rank)
        self.progress = 0.0  # the share of the run that is done, which the protocol keeps current
        self._context = context
        self._rank = rank
        self._trainable = self._network.size - buffers_of(self._network)
        self._first_row = context.holdings.first_row(rank) if context.holdings else 0
        # Any worker may stand in for another, unless row numbers are each node's own.
        self._noise_key = (
            (config.seed, rank) if config.method.keeps_data_on_nodes else (config.seed,)
        )

    @cached_property
    def optimizer(self) -> Optimizer:
        """It is made on first use, since a worker that sends gradients needs none."""
        return self._context.config.optimizer_for(self._network, self._rank)

    @cached_property
    def _gradient(self) -> Vector:
        return np.empty(self._network.size, np.float32)

    @cached_property
    def _shift(self) -> Vector | None:
        holdings, labels = self._context.holdings, self._context.entries.labels
        if not (self._context.config.adapts_to_drift and holdings and len(holdings.class_shares)):
            return None
        shares = holdings.class_shares
        return score_shift(np.bincount(labels, minlength=len(shares)), shares)

    def reset(self) -> None:
        """Start the optimiser anew. Until its next step the node then holds no model."""
        for name in ("optimizer", "_gradient"):
            vars(self).pop(name, None)

    def measure(
        self, weights: Vector, batch: Batch, out: Vector | None = None
    ) -> tuple[float, Vector]:
        """The batch's mean loss and gradient, before the local rule."""
        gradient = np.empty_like(weights) if out is None else out
        return self._write_gradient(self._network.gradient, weights, batch, gradient), gradient

    def _write_gradient(
        self, gradient_of: Callable[..., float], weights: Vector, batch: Batch, out: Vector
    ) -> float:
        if not len(weights):  # the run only keeps time
            return 0.0
        entries, data = self._context.entries, self._context.config.data
        seed = partial(step_seed, weights, batch, *self._noise_key)
        if entries.is_lazy or getattr(self._network, "draws_noise", False):
            seed_generators(seed())
        inputs, labels = self._context.schema.batch(entries, batch - self._first_row)
        if data.flip or data.shift:
            inputs = augmented(inputs, data.flip, data.shift, np.random.default_rng(seed()))
        return gradient_of(weights, inputs, labels, out)

    def adjust(self, gradient: Vector, weights: Vector) -> Vector:
        """Apply the local rule, but not to the buffers, which are measured and not learnt."""
        measured = gradient[self._trainable :].copy()
        gradient = self.rule.adjust(gradient, weights)
        gradient[self._trainable :] = measured
        return gradient

    def apply(self, weights: Vector, gradient: Vector) -> None:
        """Take the optimiser's step, in place. `gradient` is overwritten."""
        self._context.config.follow_schedule(self.optimizer, self.progress)
        self.optimizer.step(weights, self.adjust(gradient, weights))

    def step(self, weights: Vector, batch: Batch) -> float:
        """Train `weights` on the batch, in place, and return its loss."""
        network, optimizer = self._network, self.optimizer
        gradient_of = partial(network.gradient, shift=self._shift)
        has_rule = self._context.config.method.local_rule != "none"  # which needs the true gradient
        if not has_rule and isinstance(network, Network) and isinstance(optimizer, Whitened):
            gradient_of = partial(gradient_of, whiten=optimizer.whiten_factors)
        loss = self._write_gradient(gradient_of, weights, batch, self._gradient)
        self.apply(weights, self._gradient)
        return loss
