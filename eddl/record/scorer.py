"""Score snapshots of the model on CPU time that training leaves over."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from eddl.data import Dataset
from eddl.nn import Model, Vector
from eddl.record.history import Progress
from eddl.record.journal import Score, Table
from eddl.record.metrics import predict

BACKLOG_BYTES = 64e6
BACKLOG_SNAPSHOTS = 32


@dataclass(frozen=True, eq=False)
class Snapshot:
    weights: Vector
    progress: Progress
    train_loss: float


class Scorer:
    """A score carries the time of its snapshot, however late it is worked out."""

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
                    Score(at.seconds, at.samples, at.leader_bytes, snapshot.train_loss, accuracy)
                )
                if self._target is not None and accuracy >= self._target:
                    self.reached = snapshot
                    self._backlog.clear()
        return True
