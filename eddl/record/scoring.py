"""How good a model is on held-out data: on rank 0's spare CPU time, or where that data is."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data import Dataset
from eddl.nn import Model, Vector
from eddl.node.held_out import Classes, Tally, predict
from eddl.node.messages import Message, Scored, ScoreNext, ScoreThis
from eddl.node.node import Node
from eddl.record.hdf5 import Progress
from eddl.record.journal import Score, Table

Summary = dict[str, Any]


def measure(
    labels: Classes, predicted: Classes, benign: int | None, unseen: NDArray[np.bool_]
) -> dict[str, float | None]:
    """The paper's recall, precision and detection accuracy need to know the benign class."""
    right = predicted == labels
    f1 = [
        2 * right[labels == label].sum() / ((labels == label).sum() + (predicted == label).sum())
        for label in np.unique(labels)
    ]
    metrics = {
        "accuracy": _share(right),
        "unseen_accuracy": _share(right[unseen]),
        "macro_f1": float(np.mean(f1)),
        "recall": None,
        "precision": None,
        "detection_accuracy": None,
    }
    if benign is not None:
        malware, flagged = labels != benign, predicted != benign
        metrics["recall"] = _share(right[malware])
        metrics["precision"] = _share(right[(malware & right) | (~malware & flagged)])
        metrics["detection_accuracy"] = _share(malware == flagged)
    return metrics


def _share(hits: NDArray[np.bool_]) -> float | None:
    return float(hits.mean()) if len(hits) else None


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
        target: float | None,
    ) -> None:
        self.reached: Snapshot | None = None  # the first at the target accuracy
        self.latest_accuracy: float | None = None
        self._build_network = build_network
        self._network = build_network()
        self._dataset = dataset
        self._curve = curve
        self._target = target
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
        predicted = predict(self._network, final.weights, dataset)
        metrics = measure(dataset.test.labels, predicted, dataset.schema.benign, dataset.unseen())
        right = predicted == dataset.test.labels
        by_node = [_share(right[rows]) for rows in (dataset.test_parts or {}).values()]
        return {
            "accuracy": metrics["accuracy"],
            "metrics": metrics,
            "node_accuracy": by_node or None,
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
        predicted = predict(network, snapshot.weights, self._dataset)
        accuracy = float((predicted == self._dataset.test.labels).mean())
        with self._changed:
            if self._backlog and self._backlog[0] is snapshot:  # or the other thread was faster
                self._backlog.popleft()
                self._add(snapshot, accuracy)
                if self.reached:
                    self._backlog.clear()
        return True

    def _add(self, snapshot: Snapshot, accuracy: float) -> None:
        at, self.latest_accuracy = snapshot.progress._asdict(), accuracy
        del at["jobs"]
        self._curve.append(Score(**at, train_loss=snapshot.train_loss, accuracy=accuracy))
        if self._target is not None and accuracy >= self._target:
            self.reached = snapshot


class NodeScorer(Scorer):
    """The scorer where each node keeps its held-out rows, and sends only counts.

    A point of the curve pools each node's latest count. It is made once all have answered, or else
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
        self._right: dict[int, int] = {}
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
            self._right[source], self._has_news = min(message.right, self._rows[source]), True
            if not self._asked:
                self._close()

    def conclude(self, final: Snapshot) -> Summary:
        assert self.gather_tallies
        tallies = {
            rank: np.array(each) for rank, each in self.gather_tallies(final.weights).items()
        }
        by_node = [
            _share(np.repeat(each[:, 0] == each[:, 1], each[:, 3])) if each is not None else None
            for each in map(tallies.get, self._dataset.test_holdings)
        ]
        if not tallies:
            return {"node_accuracy": by_node}
        table = np.concatenate(list(tallies.values()))
        labels, predicted, unseen = np.repeat(table[:, :3], table[:, 3], axis=0).T
        metrics = measure(labels, predicted, self._dataset.schema.benign, unseen.astype(bool))
        if not self.reached and self._open:
            self._add(self._open, float((labels == predicted).mean()))
        return {"accuracy": metrics["accuracy"], "metrics": metrics, "node_accuracy": by_node}

    def _close(self) -> None:
        rows = sum(self._rows[rank] for rank in self._right)
        # Fewer nodes may hold only a few classes, on which any score says little.
        if self._open and self._has_news and 2 * rows >= sum(self._rows.values()):
            if not self.reached:
                self._add(self._open, sum(self._right.values()) / rows)
            self._open, self._has_news = None, False
