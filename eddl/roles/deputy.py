"""Leading on another rank than 0, which keeps the record and is sent what it needs for that.

Jobs travel with the model that holds them. So whichever copy rank 0 has last is a whole history.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddl.config import Config
from eddl.nn import Model
from eddl.policies.ledger import Ledger
from eddl.policies.model import GlobalModel
from eddl.roles import baton
from eddl.roles.courier import Courier
from eddl.roles.leader import Leader
from eddl.roles.messages import Baton, Message, Note, Recall, Received
from eddl.roles.records import JobRecord


class Deputy:
    """Under leader=auto every worker's rank has one, idle until it is passed the baton."""

    def __init__(
        self,
        port: Courier,
        config: Config,
        network: Model,
        rows: int,
        workers: Sequence[int],
        model_bytes: int,
    ) -> None:
        self._port = port
        self._config = config
        self._network = network
        self._rows = rows
        self._workers = [rank for rank in workers if rank != port.rank]
        self._model_bytes = model_bytes
        self._term = 0
        self._reign: Reign | None = None

    def receive(self, source: int, message: Message) -> None:
        if isinstance(message, Baton | Recall) and message.term > self._term:
            if self._reign:
                self._reign.end()
            if isinstance(message, Baton):
                self._term, self._reign = message.term, self._begin(message)
            else:  # it may have overtaken its own term's baton, and is then repeated
                self._term, self._reign = message.term - 1, None
        elif self._reign:
            self._reign.receive(source, message)

    def _begin(self, given: Baton) -> "Reign":
        config = self._config
        model, ledger = config.build_global_model(self._network), Ledger(self._rows, config.epochs)
        baton.unpack(given, model, ledger)
        return Reign(self._port, config, model, ledger, given, self._workers, self._model_bytes)


class Reign:
    def __init__(
        self,
        port: Courier,
        config: Config,
        model: GlobalModel,
        ledger: Ledger,
        given: Baton,
        workers: Sequence[int],
        model_bytes: int,
    ) -> None:
        self._port = port
        self._config = config
        self._model = model
        self._ledger = ledger
        self._term = given.term
        self._bytes_offset = given.leader_bytes - port.traffic_bytes
        self._jobs: list[JobRecord] = []
        self._samples = self._samples_sent = sum(span.stop - span.start for span in ledger.applied)
        self._sent_at = port.now()
        self._unconfirmed = self._ended = False
        self._last: Baton | None = None
        term = baton.term_of(given, workers)
        self._leader = Leader(port, config, model, ledger, self, model_bytes, term)
        self._leader.start()

    def receive(self, source: int, message: Message) -> None:
        if message == Received(self._term):
            self._unconfirmed = False
            self._send_last()
        elif self._ended:
            return
        elif message == Recall(self._term):
            self._leader.resign(self._finish)
        else:
            self._leader.receive(source, message)

    def end(self) -> None:
        self._ended = True
        self._leader.stop()

    def applied(self, jobs: list[JobRecord]) -> None:
        self._jobs += jobs
        self._samples += sum(job.samples for job in jobs)
        every = self._config.score_every_samples(self._ledger.rows)
        waited = self._port.now() - self._sent_at
        due = self._samples // every > self._samples_sent // every
        if self._ended:
            return
        if self._ledger.complete:
            self._finish()
        elif not self._unconfirmed and (due or waited >= self._config.checkpoint_seconds):
            self._send(self._pack(final=False))

    def event(self, kind: str, **details: Any) -> None:
        if kind == "waiting":  # rank 0 can lead instead, and this rank work
            self._port.after(0, self._finish)
        elif not self._ended:
            text = json.dumps({"kind": kind, **details}).encode()
            self._port.send(0, Note(self._term, np.frombuffer(text, np.uint8)))

    def _finish(self) -> None:
        if not self._ended:
            self.end()
            self._last = self._pack(final=True)
            self._send_last()

    def _send_last(self) -> None:
        """One copy at a time, or a small one could overtake a large one."""
        if self._last and not self._unconfirmed:
            self._send(self._last)
            self._last = None

    def _pack(self, final: bool) -> Baton:
        leader, jobs, self._jobs = self._leader, self._jobs, []
        traffic = self._port.traffic_bytes + self._bytes_offset
        about = self._term, leader.roster.absent, leader.own_channels, traffic
        return baton.pack(self._model, self._ledger, *about, jobs, final)

    def _send(self, copy: Baton) -> None:
        self._unconfirmed, self._sent_at, self._samples_sent = True, self._port.now(), self._samples
        self._port.send(0, copy)
