"""How good a model is on held-out data, worked out on CPU time that training leaves over."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eddl.data import Dataset
from eddl.nn import Model, Vector
from eddl.record.hdf5 import Progress
from eddl.record.journal import Score, Table

ROWS_AT_ONCE = 256

Classes = NDArray[np.integer]


def predict(network: Model, weights: Vector, dataset: Dataset) -> Classes:
    rows = np.arange(len(dataset.test))
    batches = (rows[first : first + ROWS_AT_ONCE] for first in rows[::ROWS_AT_ONCE])
    with np.errstate(all="ignore"):
        scores = [
            network.scores(weights, dataset.schema.inputs(dataset.test, batch)) for batch in batches
        ]
    return np.asarray(np.concatenate(scores).argmax(axis=1))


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
                at, self.latest_accuracy = snapshot.progress, accuracy
                self._curve.append(
                    Score(
                        at.seconds,
                        at.samples,
                        at.leader_bytes,
                        snapshot.train_loss,
                        accuracy,
                        at.bytes_up,
                        at.bytes_down,
                    )
                )
                if self._target is not None and accuracy >= self._target:
                    self.reached = snapshot
                    self._backlog.clear()
        return True
