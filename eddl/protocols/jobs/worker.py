"""The worker: train the entries it is given, and send back the result.

With overlap it then starts on its next entries, from its own weights. When their job comes, the
steps taken meanwhile are moved onto the job's weights.
"""

from collections import deque
from functools import partial
from math import isfinite

import numpy as np

from eddl.algorithms.tuner import LEAST_BATCH
from eddl.codecs.wire import Indexes
from eddl.cost import charge_passes
from eddl.errors import Diverged
from eddl.nn import Vector
from eddl.node.messages import NO_INDEXES, Message
from eddl.node.node import Node
from eddl.parts import Arrays
from eddl.protocols.jobs.messages import Job, Report, Result


class LocalRun:
    """The progress through one job's entries."""

    def __init__(self, indexes: Indexes, base: Vector, batches: list[Indexes]) -> None:
        self.indexes, self.batches = indexes, deque(batches)
        self.base = self.values = base
        self.loss = self.seconds = 0.0
        self.has_begun = False  # for the local rule, from this base

    def is_for(self, job: Job) -> bool:
        return self.indexes is job.indexes or np.array_equal(self.indexes, job.indexes)

    def move_onto(self, base: Vector) -> None:
        if self.values is self.base:
            self.values = base
        elif base is not self.base:
            charge_passes(6)
            self.values -= self.base
            self.values += base
        self.has_begun &= base is self.base
        self.base = base


class Worker:
    """The role that trains a job, one batch at a time."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._learner = node.learner
        self._meters = self._read_meters()
        self._leader = 0
        self._job: Job | None = None
        self._extras: Arrays = {}  # of the latest job
        self._run: LocalRun | None = None
        self._is_busy = False

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Job) and not message.for_group:
            if self._job or message.wants_gradient:  # it was given up on, or steps are of no use
                self._run = None
            self._leader, self._job, self._extras = source, message, message.extras
            self._learner.progress = message.progress
            if not self._is_busy:
                self._go_on()

    def _go_on(self) -> None:
        job, run = self._job, self._run
        if job and not (run and run.is_for(job)):
            # A gradient is of the whole job, which may have many batches' rows.
            batches = [job.indexes] if job.wants_gradient else self._batches(job.indexes, job.steps)
            run = self._run = LocalRun(job.indexes, job.weights, batches)
        if not run:
            return
        if run.batches or (job and run.base is not job.weights):
            self._is_busy = True
            batch = run.batches.popleft() if run.batches else NO_INDEXES
            self._node.train(partial(self._step, run, job, batch), len(batch), self._stepped)
        elif job:
            self._reply(job, run)

    def _batches(self, indexes: Indexes, steps: int) -> list[Indexes]:
        """A short rest joins the last batch, but a local epoch ends with it, as in PyTorch."""
        size, rows = self._node.config.batch_size, len(self._node.context.entries)
        if steps and not self._node.config.takes_equal_steps:  # its speed has sized the job
            steps = max(min(steps, round(len(indexes) / LEAST_BATCH)), len(indexes) // size)
        if steps:
            return np.array_split(indexes, min(steps, len(indexes)))
        if self._node.config.method.epochs_a_job:
            passes = np.split(indexes, range(rows, len(indexes), rows))
            return [each[at : at + size] for each in passes for at in range(0, len(each), size)]
        return np.split(indexes, range(size, len(indexes) - size // 2, size))

    def _step(self, run: LocalRun, job: Job | None, batch: Indexes) -> LocalRun:
        if job:
            run.move_onto(job.weights)
        if not run.has_begun:
            self._learner.rule.begin(run.base, self._extras)
            run.has_begun = True
        if not len(batch):
            return run
        if job and job.wants_gradient:
            loss, gradient = self._learner.measure(run.base, batch)
            run.values = self._learner.adjust(gradient, run.base)
        else:
            if run.values is run.base:
                charge_passes(2)
                run.values = run.values.copy()
            loss = self._learner.step(run.values, batch)
        run.loss += loss * (len(batch) / len(run.indexes))
        return run

    def _stepped(self, run: LocalRun, seconds: float) -> None:
        run.seconds += seconds
        self._is_busy = False
        self._go_on()

    def _reply(self, job: Job, run: LocalRun) -> None:
        config = self._node.config
        # The next loss would show it too, but on another node than the one with the bad rows.
        if config.keeps_data_on_nodes:
            charge_passes(1)
            if not isfinite(np.vdot(run.values, run.values)):
                raise Diverged(f"The update of rank {self._node.rank} is no longer finite")
        if config.method.reset_optimizer:
            self._learner.reset()
        report = Report(self._node.rank, 0, len(job.indexes), run.loss, run.seconds, *self._usage())
        extras = self._learner.rule.end(run.base if job.wants_gradient else run.values)
        self._node.send(self._leader, Result.of(job.id, [report], run.values, extras or {}))
        self._job = self._run = None
        if len(job.upcoming):
            self._run = LocalRun(job.upcoming, run.values, self._batches(job.upcoming, job.steps))
            self._go_on()
        else:
            self._extras = {}

    def _usage(self) -> tuple[float, float]:
        """The share of a core, and the Mbps, that this node has used since its last report."""
        before, self._meters = self._meters, self._read_meters()
        seconds, cpu, traffic = (new - old for new, old in zip(self._meters, before, strict=True))
        return (cpu / seconds, traffic * 8e-6 / seconds) if seconds > 0 else (0.0, 0.0)

    def _read_meters(self) -> tuple[float, float, int]:
        return self._node.now(), self._node.cpu_seconds(), self._node.traffic_bytes
