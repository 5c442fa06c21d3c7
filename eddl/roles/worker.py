"""The worker: train the entries it is given, and send back the result.

With overlap it then starts on its next entries, from its own weights. When their job comes, the
steps taken meanwhile are moved onto the job's weights.
"""

from collections import deque
from functools import cached_property, partial

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model, Optimizer, Vector
from eddl.nn.buffers import buffers_of, seed_noise
from eddl.policies.ledger import Indexes
from eddl.roles.messages import Job, Message, Report, Update
from eddl.roles.port import Port


class Stint:
    """The progress through one job's entries, in batches. A short rest joins the last one."""

    def __init__(self, indexes: Indexes, base: Vector, batch_size: int) -> None:
        self.indexes = indexes
        cuts = range(batch_size, len(indexes) - batch_size // 2, batch_size)
        self.batches = deque(np.split(indexes, cuts))
        self.base = self.values = base
        self.loss = self.seconds = 0.0

    def move_onto(self, base: Vector) -> None:
        if self.values is self.base:
            self.values = base
        elif base is not self.base:
            self.values -= self.base
            self.values += base
        self.base = base


class Worker:
    def __init__(
        self, port: Port, config: Config, model: Model, schema: Schema, entries: Entries
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._schema = schema
        self._entries = entries
        self._meters = self._read_meters()
        self._leader = 0
        self._job: Job | None = None
        self._stint: Stint | None = None
        self._busy = False

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Job) and not message.for_group:
            if self._job:  # it was given up on
                self._stint = None
            self._leader, self._job = source, message
            if not self._busy:
                self._go_on()

    def _go_on(self) -> None:
        job, stint = self._job, self._stint
        if job and not (stint and np.array_equal(stint.indexes, job.indexes)):
            # Standing in for a group, it may have many batches, but must give one gradient.
            size = len(job.indexes) if job.wants_gradient else self._config.batch_size
            stint = self._stint = Stint(job.indexes, job.weights, size)
        if not stint:
            return
        if stint.batches or (job and stint.base is not job.weights):
            self._busy = True
            batch = stint.batches.popleft() if stint.batches else stint.indexes[:0]
            self._port.train(partial(self._step, stint, job, batch), len(batch), self._stepped)
        elif job:
            self._reply(job, stint)

    def _step(self, stint: Stint, job: Job | None, batch: Indexes) -> Stint:
        if job:
            stint.move_onto(job.weights)
        if len(batch):
            sends_gradient = job is not None and job.wants_gradient
            gradient = np.empty_like(stint.base) if sends_gradient else self._gradient
            inputs, labels = self._schema.inputs(self._entries, batch), self._entries.labels[batch]
            seed_noise(self._model, stint.values, batch, self._config.seed)
            loss = self._model.gradient(stint.values, inputs, labels, gradient)
            stint.loss += loss * (len(batch) / len(stint.indexes))
            if sends_gradient:
                stint.values = gradient
            else:
                stint.values = stint.values.copy() if stint.values is stint.base else stint.values
                self._optimizer.step(stint.values, gradient)
        return stint

    def _stepped(self, stint: Stint, seconds: float) -> None:
        stint.seconds += seconds
        self._busy = False
        self._go_on()

    def _reply(self, job: Job, stint: Stint) -> None:
        samples = len(job.indexes)
        report = Report(self._port.rank, 0, samples, stint.loss, stint.seconds, *self._usage())
        self._port.send(self._leader, Update.of(job.id, [report], stint.values))
        self._job = self._stint = None
        if len(job.upcoming):
            self._stint = Stint(job.upcoming, stint.values, self._config.batch_size)
            self._go_on()

    @cached_property
    def _optimizer(self) -> Optimizer:
        """Made on first use: a worker that sends gradients holds no state."""
        return self._config.build_optimizer(self._model.size, buffers_of(self._model))

    @cached_property
    def _gradient(self) -> Vector:
        return np.empty(self._model.size, np.float32)

    def _usage(self) -> tuple[float, float]:
        """The share of a core, and the Mbps, that this node has used since its last report."""
        before, self._meters = self._meters, self._read_meters()
        seconds, cpu, traffic = (new - old for new, old in zip(self._meters, before, strict=True))
        return (cpu / seconds, traffic * 8e-6 / seconds) if seconds > 0 else (0.0, 0.0)

    def _read_meters(self) -> tuple[float, float, int]:
        return self._port.now(), self._port.cpu_seconds(), self._port.traffic_bytes
