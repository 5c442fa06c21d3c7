"""Watches the leader: keeps the history, and takes snapshots and checkpoints as they fall due."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from math import inf
from typing import Any, Protocol

import numpy as np

from eddl.algorithms.aggregation import GlobalModel
from eddl.config import Config
from eddl.errors import Diverged
from eddl.node.ledger import Ledger
from eddl.node.protocol import JobRecord
from eddl.record.display import Display
from eddl.record.hdf5 import Checkpoint, Progress
from eddl.record.journal import Journal
from eddl.record.scoring import Scorer, Snapshot

# An epoch's end brings a checkpoint too, unless the last is younger than either of these.
LEAST_CHECKPOINT_SECONDS, LEAST_SHARE_OF_INTERVAL = 2.0, 0.125
# While a page shows the run they come this often, if writing them takes at most this share.
WATCHED_CHECKPOINT_SECONDS, WATCHED_SHARE = 1.0, 0.05


class Meter(Protocol):
    """The leader's clock and byte counter."""

    traffic_bytes: int
    bytes_up: int
    bytes_down: int

    def now(self) -> float: ...

    def set_clock(self, seconds: float) -> None: ...

    def clock_stopped(self) -> AbstractContextManager[None]: ...


class Recorder:
    """Rank 0's record while training: it appends jobs and events, scores and checkpoints."""

    def __init__(
        self,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        start: Checkpoint,
        journal: Journal,
        meter: Meter,
        scorer: Scorer,
        display: Display,
        save: Callable[[Checkpoint, Mapping[int, int]], None],
        log: Callable[[dict[str, Any]], None],
    ) -> None:
        self.on_checkpoint: Callable[[int], None] = lambda version: None
        self.on_saved: Callable[[], None] = lambda: None  # called on the writer's thread
        self.is_watched: Callable[[], bool] = lambda: False
        self.progress = start.progress
        self.journal = journal
        self.is_finished = False
        self.scoring_pause_seconds = 0.0
        self._config = config
        self._model = model
        self._ledger = ledger
        self._identity = start.identity
        self._meter = meter
        self._scorer = scorer
        self._display = display
        self._save = save
        self._log = log
        self._snapshot_at = start.progress
        self._jobs_done = journal.jobs_by_worker(start.progress.jobs)
        self._working = set(config.worker_ranks)
        self._snapshot_samples = config.score_every_samples(ledger.rows)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._saved_at = self._looked_at = -inf
        self._write_seconds = 0.0
        self._checkpoint_seconds = config.checkpoint_seconds
        self._started_at = time.monotonic()
        self._set_meter(start.progress)
        meter.set_clock(start.progress.seconds)

    @property
    def leader_bytes(self) -> int:
        return self._meter.traffic_bytes

    def finish(self) -> None:
        self.is_finished = True

    def expect(self, workers: Collection[int]) -> None:
        self._working = set(workers)

    def relayed(self, jobs: list[JobRecord], leader_bytes: int) -> None:
        self._meter.traffic_bytes = leader_bytes
        # These come as seldom as checkpoints should, so one that is a little early is due too.
        self._checkpoint_seconds = self._config.checkpoint_seconds / 2
        if jobs:
            self.applied(jobs)

    def rewind(self, progress: Progress) -> None:
        """For a simulated restart, which has set the model and the ledger back to that moment."""
        wait([self._writing] if self._writing else [])
        self.journal.jobs.keep(progress.jobs)
        self.journal.curve.keep(self.journal.scores_until(progress.samples))
        self._jobs_done = self.journal.jobs_by_worker(progress.jobs)
        self._snapshot_at = min(self._snapshot_at, progress)
        self.progress = progress
        self._set_meter(progress)
        if self._saved_at > -inf:  # the checkpoint on disk may be of work that is now undone
            self.save_now()

    def applied(self, jobs: list[JobRecord]) -> None:
        self.journal.jobs.append(*jobs)
        self._jobs_done.update(job.worker for job in jobs)
        before, meter = self.progress.samples, self._meter
        samples = before + sum(job.samples for job in jobs)
        self.progress = Progress(
            meter.now(),
            samples,
            len(self.journal.jobs),
            meter.traffic_bytes,
            meter.bytes_up,
            meter.bytes_down,
        )
        timing_only = self._config.cluster.timing_only
        self._display.update(
            self.progress, None if timing_only else jobs[-1].loss, self._scorer.latest_accuracy
        )
        if timing_only:
            return
        if before // self._snapshot_samples < samples // self._snapshot_samples:
            self.snapshot()
        if self._checkpoint_due(before // self._ledger.rows < samples // self._ledger.rows):
            self._saved_at = time.monotonic()
            self._writing = self._writer.submit(
                self._write, self._checkpoint(), {**self._jobs_done}
            )
            self.on_checkpoint(self._model.version)

    def event(self, kind: str, **details: Any) -> None:
        event = {"at": self._meter.now(), "kind": kind, **details}
        self.journal.events.append(event)
        self._log(event)
        if kind in ("loss", "leave", "handover"):
            self._working.discard(event["rank"])
        elif kind == "join":
            self._working.add(event["rank"])
        self._display.announce(event)

    @property
    def has_enough_jobs(self) -> bool:
        enough = self._config.stop_after_jobs
        ranks = self._working or self._config.worker_ranks
        return enough is not None and all(self._jobs_done[rank] >= enough for rank in ranks)

    def wants_stop(self) -> bool:
        """Whether the run may end early. Raises if a checkpoint could not be written."""
        if self._writing and self._writing.done():
            writing, self._writing = self._writing, None
            writing.result()
        return self._scorer.reached is not None or self.has_enough_jobs

    def snapshot(self) -> None:
        """Have the current model scored, unless it has been."""
        if self.progress.jobs == self._snapshot_at.jobs:
            return
        loss = self.journal.mean_loss(self._snapshot_at.jobs)
        self._scorer.submit(Snapshot(self._model.result, self.progress, loss))
        self._snapshot_at = self.progress
        if self._config.cluster.name == "sim":
            self._scorer.catch_up()  # it takes no virtual time, and a seed then fixes the stop
        elif self._scorer.is_full:
            began = time.monotonic()
            with self._meter.clock_stopped():
                self._scorer.catch_up()
            self.scoring_pause_seconds += time.monotonic() - began

    def settle(self) -> None:
        """Wait for a checkpoint that is being written."""
        self._writer.shutdown()

    def save_now(self) -> None:
        self._save(self._checkpoint(), self._jobs_done)

    def _set_meter(self, progress: Progress) -> None:
        self._meter.traffic_bytes = progress.leader_bytes
        self._meter.bytes_up, self._meter.bytes_down = progress.bytes_up, progress.bytes_down

    def _write(self, checkpoint: Checkpoint, jobs_done: Mapping[int, int]) -> None:
        began = time.monotonic()
        self._save(checkpoint, jobs_done)
        self._write_seconds = time.monotonic() - began
        self.on_saved()

    def _checkpoint_due(self, epoch_ended: bool) -> bool:
        now = time.monotonic()
        if self._writing or self._ledger.complete:
            return False
        least = LEAST_SHARE_OF_INTERVAL * self._config.checkpoint_seconds
        if epoch_ended and now - self._saved_at >= max(least, LEAST_CHECKPOINT_SECONDS):
            return True
        pause = max(WATCHED_CHECKPOINT_SECONDS, self._write_seconds / WATCHED_SHARE)
        if now - max(self._saved_at, self._looked_at) >= pause:
            self._looked_at = now
            if self.is_watched():
                return True
        return now - max(self._saved_at, self._started_at) >= self._checkpoint_seconds

    def _checkpoint(self) -> Checkpoint:
        if not np.isfinite(self._model.weights).all():
            raise Diverged("Some weights are no longer finite")
        return Checkpoint(
            self._identity,
            self._model.weights,
            self._model.state(),
            self._model.version,
            list(self._ledger.applied),
            self.progress,
            len(self.journal.curve),
            list(self.journal.events),
            dict(self.journal.events.counts),
        )
