"""A peer: train on its own data, merge what is pushed to it, and push in turn.

Its life is a row of laps: a few timed batches if it balances, one for each epoch, and then some of
gossip alone, in which the peers come to agree.
"""

from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from math import ceil, isfinite

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.errors import Diverged
from eddl.nn import Model
from eddl.nn.buffers import buffers_of, seed_noise
from eddl.policies import gossip
from eddl.policies.balancer import Capacity
from eddl.policies.gossip import Stake
from eddl.policies.points import Rows
from eddl.roles.gossip.circle import Circle
from eddl.roles.gossip.syllabus import Syllabus
from eddl.roles.messages import Acknowledgement, Message, Ping, Push, Snapshot, Start
from eddl.roles.port import Port

TIMED_BATCHES = 3  # the first is not counted, since it sets up the work buffers
IDLE_SECONDS = 0.25
MOST_UNMERGED_PUSHES = 4
MOST_SNAPSHOTS_UNDER_WAY = 2


class Peer:
    def __init__(
        self,
        port: Port,
        config: Config,
        model: Model,
        schema: Schema,
        entries: Entries,
        is_available: Callable[[], bool],
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._schema = schema
        self._entries = entries
        self._is_available = is_available
        self._syllabus = Syllabus(port, config, model, schema, entries)
        self._optimizer = config.build_optimizer(model.size, buffers_of(model))
        self._random = np.random.default_rng([config.seed, port.rank])
        self._early: list[tuple[int, Message]] | None = []  # until it has been started
        self._inbox: list[Stake] = []
        self._batches: deque[Rows] = deque()
        self._samples, self._loss, self._seconds = 0, 0.0, 0.0  # since its last snapshot
        self._epochs_ended = self._steps = self._snapshots = 0
        self._pushes_due = self._pushes_skipped = self._snapshots_under_way = 0
        self._every = config.score_every_samples(len(entries)) / len(entries)  # of an epoch

    def receive(self, source: int, message: Message) -> None:
        if self._early is None:
            if isinstance(message, Push):
                self._inbox.append(Stake(message.weights, message.alpha))
                if len(self._inbox) > MOST_UNMERGED_PUSHES:  # it is slow, or waiting for others
                    self._inbox = [reduce(Stake.merged, self._inbox)]
            elif isinstance(message, Acknowledgement) and not message.of_push:
                self._snapshots_under_way -= 1
            self._circle.receive(source, message)
        elif isinstance(message, Start):
            self._start(message)
        elif not isinstance(message, Ping):
            self._early.append((source, message))

    def _start(self, start: Start) -> None:
        config, early, self._early = self._config, self._early or [], None
        self._ranks = start.peers.tolist()
        # An answer may queue behind a model, and it has no measure of that.
        self._circle = Circle(
            self._port, self._ranks, config.recovery.silence_seconds + start.patience_seconds
        )
        self._stake = Stake(start.weights, 1 / len(self._ranks))
        settling = config.method.settle_rounds
        self._last_lap = config.epochs + (
            gossip.settle_rounds(len(self._ranks)) if settling is None else settling
        )
        for source, message in early:
            self.receive(source, message)
        self._lap, self._timing = start.epoch, True
        timed = config.method.balance and self._is_available()
        self._train(
            self._random.permutation(len(self._entries))[
                : timed * TIMED_BATCHES * config.batch_size
            ]
        )

    def _next_lap(self) -> None:
        is_wanted = self._is_available() or self._circle.others_go_on
        if self._lap < self._config.epochs and not is_wanted:
            self._port.after(IDLE_SECONDS, self._next_lap)  # or the epochs would pass untrained
            return
        # One that was cut off goes on where the others are.
        self._lap, self._timing = max(self._lap + 1, self._circle.usual_lap), False
        self._syllabus.balance({**self._circle.capacities(), self._port.rank: self._capacity})
        if self._lap > self._last_lap:
            self._absorb(partial(self._report, final=True))
        elif self._lap > self._config.epochs:
            self._absorb(self._settle)
        elif self._is_available():
            self._absorb(lambda: self._syllabus.choose(self._stake.weights, self._train))
        else:
            self._train(np.zeros(0, np.intp))

    def _train(self, rows: Rows) -> None:
        count = ceil(len(rows) / self._config.batch_size)
        self._batches, self._planned = deque(np.array_split(rows, count) if count else []), count
        self._go_on()

    def _go_on(self) -> None:
        if not (self._batches and self._is_available()):
            self._end_epoch()
            return
        batch, inbox, self._inbox = self._batches.popleft(), self._inbox, []
        step = partial(self._step, self._stake, inbox, batch)
        self._port.train(step, len(batch), partial(self._stepped, len(batch)))

    def _step(self, stake: Stake, inbox: list[Stake], batch: Rows) -> tuple[Stake, float]:
        stake = reduce(Stake.merged, inbox, stake)
        weights, gradient = stake.weights.copy(), np.empty_like(stake.weights)
        inputs, labels = self._schema.inputs(self._entries, batch), self._entries.labels[batch]
        seed_noise(self._model, weights, batch, self._config.seed, self._port.rank)
        loss = self._model.gradient(weights, inputs, labels, gradient)
        self._optimizer.step(weights, gradient)
        return Stake(weights, stake.alpha), loss

    def _stepped(self, samples: int, result: tuple[Stake, float], seconds: float) -> None:
        (self._stake, loss), method = result, self._config.method
        if not isfinite(loss):
            raise Diverged(f"The loss became {loss} on rank {self._port.rank}")
        self._samples, self._seconds = self._samples + samples, self._seconds + seconds
        self._loss += loss * samples
        self._steps += 1
        if self._steps > 1 or not self._batches:
            self._syllabus.timed(samples, seconds)
        # As many pushes as in a whole epoch, or the weight would pile up on those that do least.
        probability = method.probability * self._syllabus.rows / max(1, self._syllabus.quota)
        if method.gossip_every == "step" and self._random.random() < probability:
            self._push_at_random()
        done = self._lap - len(self._batches) / self._planned
        if self._batches and not self._timing and done // self._every > self._snapshots:
            self._report()
        self._go_on()

    def _end_epoch(self) -> None:
        self._epochs_ended = self._lap
        if self._config.method.gossip_every == "epoch" and not self._timing:
            self._push_at_random()
        if not self._timing and self._lap < self._config.epochs:  # the last is in the final one
            self._report()
        self._meet()

    def _settle(self) -> None:
        ranks = sorted([self._port.rank, *self._circle.reachable])
        turn = self._lap - self._config.epochs - 1
        if len(ranks) > 1:
            self._push(
                ranks[gossip.settling_partner(ranks.index(self._port.rank), len(ranks), turn)]
            )
        self._meet()

    def _meet(self) -> None:
        throughput = self._syllabus.throughput() if self._is_available() else 0.0
        self._capacity = Capacity(len(self._entries), throughput)
        self._circle.meet(self._lap, self._capacity, self._is_available(), self._next_lap)

    def _absorb(self, then: Callable[[], None]) -> None:
        def merged(stake: Stake) -> None:
            self._stake = stake
            then()

        inbox, self._inbox = self._inbox, []
        self._port.aggregate(partial(reduce, Stake.merged, inbox, self._stake), len(inbox), merged)

    def _push_at_random(self) -> None:
        """A push that the link has no room for is skipped, and its α stays here."""
        if ranks := self._circle.reachable:
            to = ranks[self._random.integers(len(ranks))]
            self._pushes_due += 1
            if self._circle.has_room or self._config.method.gossip_every == "epoch":
                self._push(to)
            else:
                self._pushes_skipped += 1

    def _push(self, to: int) -> None:
        if self._stake.alpha > gossip.LEAST_WEIGHT:
            self._stake = self._stake.halved()
            self._circle.push(to, Push(self._stake.alpha, self._stake.weights))

    def _report(self, final: bool = False) -> None:
        """For the record alone. The peers need nothing from rank 0."""
        syllabus, stake = self._syllabus, self._stake
        self._snapshots = int(
            (self._lap - len(self._batches) / max(1, self._planned)) // self._every
        )
        if self._snapshots_under_way >= MOST_SNAPSHOTS_UNDER_WAY and not final:
            return  # the next one has this work too
        self._snapshots_under_way += 1
        snapshot = Snapshot(
            lap=self._lap,
            final=final,
            epochs=self._epochs_ended,
            samples=self._samples,
            loss=self._loss / max(1, self._samples),
            seconds=self._seconds,
            ratio=syllabus.quota / syllabus.rows,
            halted=syllabus.halted,
            building_seconds=syllabus.building_seconds,
            scoring_seconds=syllabus.scoring_seconds,
            skipped_share=self._pushes_skipped / max(1, self._pushes_due),
            alpha=stake.alpha,
            weights=stake.weights,
        )
        self._port.send(0, snapshot)
        self._samples, self._loss, self._seconds = 0, 0.0, 0.0
