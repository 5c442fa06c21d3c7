"""A node under adaptive aggregation: τ steps on its own data, and its estimates of ρ and β."""

from functools import partial
from math import nan

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model, Vector
from eddl.nn.buffers import buffers_of, seed_noise
from eddl.policies.ledger import Indexes, epoch_order
from eddl.policies.tau import local_estimates
from eddl.roles.courier import NO_VALUES
from eddl.roles.messages import Message, Outcome, Round
from eddl.roles.port import Port

MOST_USES = 3  # of one batch, while τ is 1


class Batches:
    """Slices of a shuffle that depends on the seed alone, so nodes with equal data agree."""

    def __init__(self, rows: int, size: int, seed: int) -> None:
        self._rows, self._size, self._seed = rows, min(size, rows), seed
        self._epoch, self._next = 0, 0
        self.is_whole = size >= rows
        self.uses = 0

    def draw(self) -> Indexes:
        if self._next + self._size > self._rows:
            self._epoch, self._next = self._epoch + 1, 0
        order = epoch_order(self._seed, 0 if self.is_whole else self._epoch, self._rows)
        self.current = order[self._next : self._next + self._size]
        self._next, self.uses = self._next + self._size, 0
        return self.current


class Work:
    """One round on this node."""

    def __init__(self, leader: int, order: Round, comparable: bool) -> None:
        self.leader = leader
        self.order = order
        self.comparable = comparable  # its first batch is the one that the last round ended with
        self.weights = order.weights.copy()
        self.steps = self.samples = 0
        self.seconds = 0.0
        self.first_loss, self.first_gradient, self.first_batch = (
            nan,
            NO_VALUES,
            np.zeros(0, np.int32),
        )


class TauNode:
    def __init__(
        self, port: Port, config: Config, model: Model, schema: Schema, entries: Entries
    ) -> None:
        self._port = port
        self._model = model
        self._schema = schema
        self._entries = entries
        self._seed = config.seed
        self._adapts = config.method.tau is None
        self._trainable = slice(model.size - buffers_of(model))
        self._optimizer = config.build_optimizer(model.size, buffers_of(model))
        self._batches = Batches(len(entries), config.batch_size, config.seed)
        self._next: tuple[int, Round] | None = None
        self._busy = False
        self._previous: Round | None = None
        self._best: Vector | None = None
        self._left_at: tuple[Vector, Vector, float] | None = None  # weights, gradient and loss

    def receive(self, source: int, message: Message) -> None:
        latest = self._next[1] if self._next else self._previous
        if isinstance(message, Round) and (not latest or message.id > latest.id):
            self._next = source, message
            if not self._busy:
                self._begin()

    def _begin(self) -> None:
        assert self._next
        (leader, order), self._next, self._busy = self._next, None, True
        previous, self._previous = self._previous, order
        follows = previous is not None and order.id == previous.id + 1
        if not follows:  # it has missed a round, so what it kept is of no use
            self._best = self._left_at = None
        elif previous and order.keep_previous:
            self._best = previous.weights
        self._take_step(Work(leader, order, self._left_at is not None))

    def _take_step(self, work: Work) -> None:
        batches = self._batches
        # Both sides of a difference must see the same data.
        again = work.comparable and not work.steps
        batch = batches.current if again else batches.draw()
        batches.uses += 1
        self._port.train(partial(self._step, work, batch), len(batch), partial(self._stepped, work))

    def _step(self, work: Work, batch: Indexes) -> int:
        loss, gradient = self._measure(work.weights, batch)
        if not work.steps:
            work.first_loss, work.first_batch = loss, batch
            work.first_gradient = gradient[self._trainable].copy()
        self._optimizer.step(work.weights, gradient)
        return len(batch)

    def _stepped(self, work: Work, samples: int, seconds: float) -> None:
        work.steps, work.samples, work.seconds = (
            work.steps + 1,
            work.samples + samples,
            work.seconds + seconds,
        )
        if self._next:
            self._left_at = None
            self._begin()
        elif work.steps < work.order.tau and work.seconds + seconds <= work.order.most_seconds:
            self._take_step(work)
        else:
            passes = self._adapts + (self._best is not None)
            self._port.train(
                partial(self._conclude, work), passes * samples, partial(self._reply, work)
            )

    def _conclude(self, work: Work) -> Outcome:
        rho = beta = best_loss = nan
        if self._best is not None:
            best_loss = self._measure(self._best, work.first_batch)[0]
        if self._left_at:
            weights, gradient, loss = self._left_at
            distance = float(np.linalg.norm((weights - work.order.weights)[self._trainable]))
            gap = float(np.linalg.norm(gradient - work.first_gradient))
            rho, beta = local_estimates(distance, gap, loss - work.first_loss)
        gradient = work.first_gradient if self._left_at else NO_VALUES
        if self._adapts:
            worn = self._batches.uses >= MOST_USES
            loss, last = self._measure(
                work.weights, self._batches.draw() if worn else self._batches.current
            )
            self._left_at = work.weights, last[self._trainable], loss
        numbers = len(self._entries), work.samples, work.seconds, work.first_loss, best_loss
        return Outcome(work.order.id, *numbers, rho, beta, gradient, work.weights)

    def _reply(self, work: Work, outcome: Outcome, seconds: float) -> None:
        self._port.send(work.leader, outcome)
        self._busy = False
        if self._next:
            self._begin()

    def _measure(self, weights: Vector, batch: Indexes) -> tuple[float, Vector]:
        gradient, inputs = np.empty_like(weights), self._schema.inputs(self._entries, batch)
        seed_noise(self._model, weights, batch, self._seed, self._port.rank)
        loss = self._model.gradient(weights, inputs, self._entries.labels[batch], gradient)
        return loss, gradient
