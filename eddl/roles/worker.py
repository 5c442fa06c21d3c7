"""The worker: train the batch it is given, and send back the result."""

from functools import cached_property, partial

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model, Optimizer, Vector
from eddl.roles.messages import Job, Message, Report, Update
from eddl.roles.port import Port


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

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Job) and not message.for_group:
            reply = partial(self._reply, source, message)
            self._port.train(partial(self._train, message), len(message.indexes), reply)

    @cached_property
    def _optimizer(self) -> Optimizer:
        """Made on first use: a worker that sends gradients holds no state."""
        return self._config.build_optimizer(self._model.size)

    def _train(self, job: Job) -> tuple[float, Vector]:
        inputs = self._schema.inputs(self._entries, job.indexes)
        gradient = np.empty_like(job.weights)
        loss = self._model.gradient(
            job.weights, inputs, self._entries.labels[job.indexes], gradient
        )
        if job.wants_gradient:
            return loss, gradient
        weights = job.weights.copy()
        self._optimizer.step(weights, gradient)
        return loss, weights

    def _reply(self, leader: int, job: Job, result: tuple[float, Vector], seconds: float) -> None:
        loss, values = result
        report = Report(self._port.rank, 0, len(job.indexes), loss, seconds, *self._usage())
        self._port.send(leader, Update.of(job.id, [report], values))

    def _usage(self) -> tuple[float, float]:
        """The share of a core, and the Mbps, that this node has used since its last report."""
        before, self._meters = self._meters, self._read_meters()
        seconds, cpu, traffic = (new - old for new, old in zip(self._meters, before, strict=True))
        return (cpu / seconds, traffic * 8e-6 / seconds) if seconds > 0 else (0.0, 0.0)

    def _read_meters(self) -> tuple[float, float, int]:
        return self._port.now(), self._port.cpu_seconds(), self._port.traffic_bytes
