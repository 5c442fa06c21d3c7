"""Stands between a rank's roles and its port: it compresses models, and times their exchanges.

Roles see whole vectors, so a codec works with every method and at every level.
"""

from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eddl.codecs import CODECS
from eddl.codecs.feedback import Downlink, Origin, Uplink
from eddl.codecs.wire import NOTHING
from eddl.config import Config
from eddl.nn import Model, Vector
from eddl.policies.tuner import Exchange
from eddl.roles.checker import Checker
from eddl.roles.messages import WIRE, Job, Message, Regroup, Update, Upkeep
from eddl.roles.port import Port, Role

NO_VALUES = np.zeros(0, np.float32)


class Issued(NamedTuple):
    base: Vector | None  # what its update is a change to, unless that is a gradient
    size: int
    at: float
    samples: int


class Courier:
    """It also keeps from the roles whatever is malformed, or overtaken by a later order."""

    def __init__(
        self,
        port: Port,
        config: Config,
        model: Model,
        checker: Checker | None = None,
        workers: int = 0,
        origin: Origin | None = None,
    ) -> None:
        self.roles: list[Role] = []
        self.exchanges: deque[Exchange] = deque(maxlen=workers or config.workers)
        self.uplink: Uplink | None = None
        self._downlink: Downlink | None = None
        self._port = port
        self._issued: dict[int, Issued] = {}
        self._awaited: dict[int, int] = {}  # child → its latest job
        self._in_step: set[int] = set()  # children known to have taken every patch
        self._newest_id = 0
        self._delay_seconds = config.net.delay_ms / 1000
        self._budget, self._received_at = 0, 0.0
        if build := CODECS.get(config.method.codec):
            ends = build(model.blocks), origin or Origin(model.initial_weights(config.seed))
            self.uplink, self._downlink = Uplink(*ends), Downlink(*ends)
        self._checker = checker

    def __getattr__(self, name: str) -> Any:
        return getattr(self._port, name)

    def send(self, to: int, message: Message) -> None:
        match message:
            case Job(id=number) | Update(job=number) if number < self._newest_id:
                return
            case Job() if to != self._port.rank:
                afresh = to not in self._in_step
                self._in_step.discard(to)
                self._awaited[to] = message.id
                base = None if message.wants_gradient or not self._downlink else message.weights
                pack = partial(self._pack_job, to, message, afresh)
                self._code(pack, partial(self._issue, to, base))
            case Update() if to != self._port.rank:
                self._code(partial(self._pack_update, message), partial(self._reply, to))
            case Regroup():
                self._newest_id = max(self._newest_id, message.id)
                self._forget_children()
                self._post(to, message)
            case _:
                self._post(to, message)

    def receive(self, source: int, message: Message) -> None:
        deliver, now = partial(self._deliver, source), self._port.now()
        if self._checker and source != self._port.rank:
            self._checker.check(message)
        match message:
            case Job() | Regroup() if message.id < self._newest_id:
                return
            case Job() if source != self._port.rank:
                self._newest_id, self._budget, self._received_at = message.id, message.budget, now
                self._code(partial(self._unpack_job, message), deliver)
            case Update() if source != self._port.rank:
                if self._awaited.get(source) != message.job:
                    return
                del self._awaited[source]
                base, size, at, samples = self._issued.pop(source)
                if self._checker:
                    self._checker.check_answer(message, samples)
                self._in_step.add(source)
                seconds = now - at - message.held_seconds
                self.exchanges.append(Exchange(size + WIRE.size(message), seconds))
                self._code(partial(self._unpack_update, message, base), deliver)
            case Regroup():
                self._newest_id = message.id
                self._forget_children()
                deliver(message)
            case _:
                deliver(message)

    def _post(self, to: int, message: Message) -> None:
        if self._delay_seconds and to != self._port.rank and not isinstance(message, Upkeep):
            self._port.after(self._delay_seconds, partial(self._port.send, to, message))
        else:
            self._port.send(to, message)

    def _code(self, work: "partial[Any]", then: "partial[None]") -> None:
        """A pass over the model takes as long as folding in an update, and shares its thread."""
        if self.uplink:
            self._port.aggregate(work, 1, then)
        else:
            then(work())

    def _pack_job(self, to: int, job: Job, afresh: bool) -> Job:
        if not self._downlink:
            return job
        packed = self._downlink.pack(to, job.weights, job.budget, afresh)
        return replace(job, weights=NO_VALUES, patch=packed.patch, origin=packed.origin)

    def _unpack_job(self, job: Job) -> Job:
        if not self.uplink:
            return job
        weights = self.uplink.unpack(job.patch, job.origin, job.wants_gradient)
        return replace(job, weights=weights, patch=NOTHING)

    def _pack_update(self, update: Update) -> Update:
        if not self.uplink:
            return update
        patch = self.uplink.pack(update.values, self._budget)
        return replace(update, values=NO_VALUES, patch=patch)

    def _unpack_update(self, update: Update, base: Vector | None) -> Update:
        if not self._downlink:
            return update
        return replace(update, values=self._downlink.unpack(update.patch, base), patch=NOTHING)

    def _issue(self, to: int, base: Vector | None, job: Job) -> None:
        self._issued[to] = Issued(base, WIRE.size(job), self._port.now(), len(job.indexes))
        self._post(to, job)

    def _reply(self, to: int, update: Update) -> None:
        self._post(to, replace(update, held_seconds=self._port.now() - self._received_at))

    def _forget_children(self) -> None:
        self._awaited.clear()
        self._in_step.clear()
        if self._downlink:
            self._downlink.forget()

    def _deliver(self, source: int, message: Message) -> None:
        for role in self.roles:
            role.receive(source, message)
