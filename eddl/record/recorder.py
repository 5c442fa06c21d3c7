"""Record a run: its history, its snapshots and checkpoints as they fall due, and its results."""

import shlex
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from math import inf, nan
from typing import Any, Protocol

import numpy as np

from eddl.codecs.wire import NO_VALUES
from eddl.errors import Diverged, EddlError, explain
from eddl.nn import Vector
from eddl.node.node import Node
from eddl.node.protocol import JobRecord
from eddl.record.hdf5 import (
    Checkpoint,
    Progress,
    write_checkpoint,
    write_history,
    write_large_constants,
    write_model,
)
from eddl.record.journal import Event
from eddl.record.run import Run
from eddl.record.scoring import NodeScorer, Snapshot
from eddl.record.summary import Summary, doubts, summarise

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
    """Rank 0's record of a training: it appends jobs and events, scores, and saves."""

    def __init__(self, run: Run, meter: Meter, seconds: float) -> None:
        """The meter's clock starts at `seconds`."""
        self.on_applied: Callable[[], None] = lambda: None
        self.on_checkpoint: Callable[[int], None] = lambda version: None
        self.on_saved: Callable[[], None] = lambda: None  # called on the writer's thread
        self.stopped_by: str | None = None  # why it ended early, unless it was asked to
        self._run, self._meter = run, meter
        self._config, self._model, self._ledger = run.config, run.model, run.ledger
        self._folder, self._journal, self._scorer = run.folder, run.journal, run.scorer
        run.open_journal()
        self.progress = self._snapshot_at = run.start.progress
        self._about = deepcopy(run.about)  # for the writer's thread
        self._reached_before = self._journal.first_on_target(self._config.is_on_target)
        self._is_finished = False
        self._scoring_pause_seconds = 0.0
        self._jobs_done = self._journal.jobs_by_worker(self.progress.jobs)
        self._working = set(self._config.worker_ranks)
        self._snapshot_samples = self._config.score_every_samples(self._ledger.rows)
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._saved_at = self._looked_at = -inf
        self._write_seconds = 0.0
        self._checkpoint_seconds = self._config.checkpoint_seconds
        self._track = self._tracker()
        self._begin(seconds)

    def _tracker(self) -> Callable[[int], None]:
        """It is told how many scores are saved, so it works only when a checkpoint is written."""
        is_lacking = self._config.tensorboard and not find_spec("tensorboard")
        if is_lacking:  # another host has come to lead
            self._run.about["warnings"].append("Rank 0 lacks tensorboard, so its log ends early.")
        if is_lacking or not self._config.tensorboard:
            return lambda scores: None
        from eddl.record.tensorboard import TensorBoardLog

        curve, has_rounds = self._journal.curve, self._config.method.has_rounds
        return TensorBoardLog(self._folder.tensorboard, curve, has_rounds).write

    def _begin(self, seconds: float) -> None:
        run = self._run
        self._log({"at": seconds, "kind": "started"})
        self._write_standing_summary(run.start, self._jobs_done)
        run.start = replace(run.start, weights=NO_VALUES, optimizer={})  # the model has moved on
        self._folder.write_config(self._config)
        write_large_constants(self._folder.constants, run.start.identity)
        if run.about["clock"] == "wall":
            self._scorer.work_in_background()
        self._started_at = time.monotonic()
        self._set_meter(self.progress)
        self._meter.set_clock(seconds)
        if run.restart:
            run.restart.log(self, run.resumed_seconds)
        elif self.progress.samples:
            self.event("resumed", workers=self._config.workers)

    @property
    def leader_bytes(self) -> int:
        return self._meter.traffic_bytes

    def score_through(self, node: Node) -> None:
        assert isinstance(self._scorer, NodeScorer)
        self._scorer.attach(node)

    def finish(self) -> None:
        self._is_finished = True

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
        self._journal.jobs.keep(progress.jobs)
        self._journal.curve.keep(self._journal.scores_until(progress.samples))
        self._jobs_done = self._journal.jobs_by_worker(progress.jobs)
        self._snapshot_at = min(self._snapshot_at, progress)
        self.progress = progress
        self._set_meter(progress)
        if self._saved_at > -inf:  # the checkpoint on disk may be of work that is now undone
            self._save_now()

    def applied(self, jobs: list[JobRecord]) -> None:
        self._journal.jobs.append(*jobs)
        self._jobs_done.update(job.worker for job in jobs)
        before, meter = self.progress.samples, self._meter
        samples = before + sum(job.samples for job in jobs)
        self.progress = Progress(
            meter.now(),
            samples,
            len(self._journal.jobs),
            meter.traffic_bytes,
            meter.bytes_up,
            meter.bytes_down,
            self._model.version,
        )
        self.on_applied()
        timing_only = self._config.cluster.timing_only
        self._run.display.update(
            self.progress, None if timing_only else jobs[-1].loss, self._scorer.latest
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
        self._journal.events.append(event)
        self._log(event)
        if kind in ("loss", "leave", "handover"):
            self._working.discard(event["rank"])
        elif kind == "join":
            self._working.add(event["rank"])
        self._run.display.announce(event)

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
        loss = self._journal.mean_loss(self._snapshot_at.jobs)
        self._scorer.submit(Snapshot(self._model.result, self.progress, loss))
        self._snapshot_at = self.progress
        if self._config.cluster.name == "sim":
            self._scorer.catch_up()  # it takes no virtual time, and a seed then fixes the stop
        elif self._scorer.is_full:
            began = time.monotonic()
            with self._meter.clock_stopped():
                self._scorer.catch_up()
            self._scoring_pause_seconds += time.monotonic() - began

    def conclude(self, failure: EddlError | None) -> EddlError | None:
        """Store the results. Returns what to tell the user if the run did not finish."""
        self._run.display.close()
        self._writer.shutdown()
        if not failure:
            try:
                return self._store()
            except Exception as error:
                failure = explain(error, self._config.traceback)
        with suppress(EddlError):  # the disk may be what failed
            summary = self._final_summary("failed")
            self._folder.write_summary({**summary, "error": str(failure), **self._run.about})
            self._log({"at": self.progress.seconds, "kind": "failed"})
        return failure

    def _log(self, event: Event) -> None:
        self._folder.log({**event, "clock": self._about["clock"]})

    def _set_meter(self, progress: Progress) -> None:
        self._meter.traffic_bytes = progress.leader_bytes
        self._meter.bytes_up, self._meter.bytes_down = progress.bytes_up, progress.bytes_down

    def _write(self, checkpoint: Checkpoint, jobs_done: Mapping[int, int]) -> None:
        began = time.monotonic()
        self._save(checkpoint, jobs_done)
        self._write_seconds = time.monotonic() - began
        self.on_saved()

    def _save_now(self) -> None:
        self._save(self._checkpoint(), self._jobs_done)

    def _save(self, saved: Checkpoint, jobs_done: Mapping[int, int]) -> None:
        for table in self._journal.tables.values():
            table.sync()
        write_checkpoint(self._folder.checkpoint, saved)
        self._write_standing_summary(saved, jobs_done)
        rows, events = saved.table_rows, saved.events
        write_history(self._folder.history, self._journal, rows, events, self._about, whole=False)
        self._track(saved.scores)

    def _write_standing_summary(self, saved: Checkpoint, jobs: Mapping[int, int]) -> None:
        """What holds if the run is killed now. Open MPI 5 kills its ranks 0.25 s after Ctrl-C."""
        outcome = self._outcome(saved.weights, saved.progress, jobs, saved.events)
        self._folder.write_summary({"status": "interrupted", **outcome, **self._about})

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
            if self._folder.is_watched():
                return True
        return now - max(self._saved_at, self._started_at) >= self._checkpoint_seconds

    def _checkpoint(self) -> Checkpoint:
        if not np.isfinite(self._model.weights).all():
            raise Diverged("Some weights are no longer finite")
        return Checkpoint(
            self._run.start.identity,
            self._model.weights,
            self._model.state(),
            self._model.version,
            list(self._ledger.applied),
            self.progress,
            len(self._journal.curve),
            list(self._journal.events),
            dict(self._journal.events.counts),
        )

    def _store(self) -> EddlError | None:
        run, journal = self._run, self._journal
        done = self._ledger.complete or self.has_enough_jobs or self._is_finished
        timing_only = self._config.cluster.timing_only
        details: Summary = {"weights_sha256": None} if timing_only else self._store_model(done)
        status = "finished" if done or self._scorer.reached else "interrupted"
        summary, progress = self._final_summary(status) | details, self._final.progress
        if status == "finished":
            run.about["warnings"] += doubts(self._config, run.dataset, summary, journal.events)
        rows = {"jobs": progress.jobs, "curve": len(journal.curve)}
        write_history(self._folder.history, journal, rows, summary["events"], run.about)
        self._track(len(journal.curve))
        self._log({"at": progress.seconds, "kind": status})
        run.summary = summary | run.about
        self._folder.write_summary(run.summary)
        if status == "finished":
            return None
        if timing_only:
            return EddlError(f"{self.stopped_by or 'Interrupted.'} The timings are saved.")
        again = shlex.quote(f"out={self._folder.path}")
        outcome = f"{self.stopped_by} The run is" if self.stopped_by else "Interrupted, and"
        return EddlError(f"{outcome} saved. Continue with: eddl-train {again} resume=true")

    def _store_model(self, done: bool) -> Summary:
        """Returns the model's metrics, as the summary has them."""
        if not done and not self._scorer.reached:
            self._save_now()  # before scoring, for which mpirun may leave no time
        self.snapshot()
        self._scorer.catch_up()
        self._save_now()
        write_model(
            self._folder.model, self._final.weights, self._run.start.identity, self._run.about
        )
        return self._scorer.conclude(self._final)

    @property
    def _final(self) -> Snapshot:
        """A run that reached its target ends at that snapshot, though training ran on a little."""
        return self._scorer.reached or Snapshot(self._model.result, self.progress, nan)

    def _final_summary(self, status: str) -> Summary:
        final, journal = self._final, self._journal
        jobs = journal.jobs_by_worker(final.progress.jobs)
        outcome = self._outcome(final.weights, final.progress, jobs, list(journal.events))
        return {"status": status, "clock": self._about["clock"], **outcome}

    def _outcome(
        self, weights: Vector, progress: Progress, jobs: Mapping[int, int], events: list[Event]
    ) -> Summary:
        reached = self._reached_before or (self._scorer.reached and self._scorer.reached.progress)
        has_rounds = self._config.method.has_rounds
        return summarise(self._config, weights, progress, jobs, events, self._ledger.rows) | {
            "seconds_to_target": reached.seconds if reached else None,
            "rounds_to_target": reached.rounds if reached and has_rounds else None,
            "scoring_pause_seconds": self._scoring_pause_seconds,
        }
