"""How good a model is on held-out data: on rank 0's spare CPU time, or where that data is."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from math import nan
from typing import Any

import numpy as np

from eddl.codecs.wire import Doubles
from eddl.data import Dataset
from eddl.nn import Model, Vector
from eddl.node.held_out import HeldOut, Tally
from eddl.node.messages import Message, Scored, ScoreNext, ScoreThis
from eddl.node.node import Node
from eddl.record.hdf5 import Progress
from eddl.record.journal import Score, Table
from eddl.record.metrics import from_tallies, from_totals

Summary = dict[str, Any]

BACKLOG_BYTES = 64e6
BACKLOG_SNAPSHOTS = 32


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model at one moment, set aside to be scored."""

    weights: Vector
    progress: Progress
    train_loss: float


class Scorer:
    """The queue of snapshots to score. A score has its snapshot's time, however late it comes."""

    def __init__(
        self,
        build_network: Callable[[], Model],
        dataset: Dataset,
        curve: Table | list[Score],
        is_on_target: Callable[[float, float, float], bool],
    ) -> None:
        self.reached: Snapshot | None = None  # the first at the target
        self.latest: Score | None = None
        self._build_network = build_network
        self._network = build_network()
        self._dataset = dataset
        self._curve = curve
        self._is_on_target = is_on_target
        self._backlog: deque[Snapshot] = deque()
        self._changed = threading.Condition()

    def work_in_background(self) -> None:
        network = self._build_network()  # not on that thread, since building seeds PyTorch
        threading.Thread(target=self._serve, args=[network], name="score", daemon=True).start()

    def submit(self, snapshot: Snapshot) -> None:
        with self._changed:
            if not self.reached:
                self._backlog.append(snapshot)
                self._changed.notify()

    @property
    def is_full(self) -> bool:
        waiting = len(self._backlog)
        return waiting >= BACKLOG_SNAPSHOTS or waiting * self._network.size * 4 > BACKLOG_BYTES

    def conclude(self, final: Snapshot) -> Summary:
        """The saved model's figures, as the summary has them."""
        dataset = self._dataset
        tally = HeldOut(self._network, dataset).tally(final.weights)
        parts = (
            replace(dataset, test=dataset.test.take(rows))
            for rows in (dataset.test_parts or {}).values()
        )
        by_node = [
            HeldOut(self._network, part).totals(final.weights) if len(part.test) else None
            for part in parts
        ]
        return self._figures([tally], by_node)

    def _figures(self, tallies: list[Tally], by_node: list[Any]) -> Summary:
        """`by_node` has each node's totals, or None."""
        schema = self._dataset.schema
        metrics = from_tallies(tallies, schema) if tallies else {}
        score = "rmse" if schema.is_regression else "accuracy"
        scores = [None if each is None else from_totals(each, schema)[score] for each in by_node]
        return {
            "accuracy": metrics.get("accuracy"),
            "metrics": metrics,
            f"node_{score}": scores or None,
        }

    def catch_up(self) -> None:
        """Score the backlog on this thread: on a busy machine the other one may be starved."""
        while self._score_oldest(self._network):
            pass

    def _serve(self, network: Model) -> None:
        if sys.platform == "linux":
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        # A failure here happens again in catch_up, which reports it.
        with suppress(Exception):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._backlog)
                self._score_oldest(network)

    def _score_oldest(self, network: Model) -> bool:
        with self._changed:
            if not self._backlog:
                return False
            snapshot = self._backlog[0]
        totals = HeldOut(network, self._dataset).totals(snapshot.weights)
        with self._changed:
            if self._backlog and self._backlog[0] is snapshot:  # or the other thread was faster
                self._backlog.popleft()
                self._add(snapshot, totals)
                if self.reached:
                    self._backlog.clear()
        return True

    def _add(self, snapshot: Snapshot, totals: Doubles) -> None:
        at, metrics = snapshot.progress._asdict(), from_totals(totals, self._dataset.schema)
        del at["jobs"]
        accuracy, r2, loss = (
            nan if (x := metrics.get(key)) is None else x for key in ("accuracy", "r2", "test_loss")
        )
        self.latest = Score(
            **at, train_loss=snapshot.train_loss, accuracy=accuracy, test_loss=loss, r2=r2
        )
        self._curve.append(self.latest)
        if self._is_on_target(accuracy, r2, loss):
            self.reached = snapshot


class NodeScorer(Scorer):
    """The scorer where each node keeps its held-out rows, and sends only totals.

    A point of the curve pools each node's latest totals. It is made once all have answered, or else
    when the next falls due. So no node that is slow, away or not sampled is waited for.
    """

    # The runtime's way to have the saved model scored. It is set once training is over.
    gather_tallies: Callable[[Vector], Mapping[int, Tally]] | None = None
    _open: Snapshot | None = None

    def work_in_background(self) -> None:
        """The nodes do."""

    def attach(self, node: Node) -> None:
        """Anew after each restart, which voids what the nodes were asked."""
        self._node, self._open = node, None
        self._rows = {rank: int(each.sum()) for rank, each in self._dataset.test_holdings.items()}
        self._asked: set[int] = set()
        self._totals: dict[int, Doubles] = {}
        self._has_news = False
        node.roles.append(self)

    def submit(self, snapshot: Snapshot) -> None:
        self._close()
        self._open, node = snapshot, self._node
        for rank in (
            sorted({*node.context.workers} - self._asked) if not self.gather_tallies else ()
        ):
            self._asked.add(rank)
            node.send(rank, ScoreNext() if node.model_message else ScoreThis(snapshot.weights))

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Scored) and source in self._asked:
            self._asked.remove(source)
            self._totals[source], self._has_news = message.totals, True
            if not self._asked:
                self._close()

    def conclude(self, final: Snapshot) -> Summary:
        assert self.gather_tallies
        tallies = self.gather_tallies(final.weights)
        totals = {rank: tally["totals"] for rank, tally in tallies.items()}
        if tallies and self._open and not self.reached:
            self._add(self._open, np.sum([*totals.values()], axis=0))
        return self._figures([*tallies.values()], [*map(totals.get, self._dataset.test_holdings)])

    def _close(self) -> None:
        rows = sum(self._rows[rank] for rank in self._totals)
        # Fewer nodes may hold only a few classes, on which any score says little.
        if self._open and self._has_news and 2 * rows >= sum(self._rows.values()):
            if not self.reached:
                self._add(self._open, np.sum([*self._totals.values()], axis=0))
            self._open, self._has_news = None, False
