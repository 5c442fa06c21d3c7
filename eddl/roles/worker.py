"""The worker: train the batch it is given, and send back the result."""

from functools import cached_property, partial

import numpy as np

from eddl.config import Config
from eddl.data import Entries, Schema
from eddl.nn import Model, Optimizer, Vector
from eddl.roles.messages import Job, Message, Update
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

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Job):
            reply = partial(self._reply, source, message.id)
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

    def _reply(self, leader: int, job: int, result: tuple[float, Vector], seconds: float) -> None:
        loss, values = result
        self._port.send(leader, Update(job, loss, seconds, values))
