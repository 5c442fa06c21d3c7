"""Rank 0 under gossip: it starts the peers, and records their weighted mean. It leads nothing."""

from functools import partial
from statistics import fmean

import numpy as np

from eddl.nn import Vector
from eddl.policies.tau import weighted_mean
from eddl.roles.messages import Acknowledgement, Message, Snapshot, Start
from eddl.roles.records import JobRecord
from eddl.roles.steward import Steward

SLOWEST_BYTES_PER_SECOND = 1e6


class Witness(Steward):
    def start(self) -> None:
        super().start()
        self._latest: dict[int, Snapshot] = {}
        self._heard_at = dict.fromkeys(self._workers, self._port.now())
        self._unrecorded: list[tuple[int, Snapshot]] = []
        self._exchange_seconds = self._model.weights.nbytes / SLOWEST_BYTES_PER_SECOND
        epoch = self._ledger.frontier // self._ledger.rows
        if epoch >= self._config.epochs:  # the checkpoint is of the very end
            self._finish()
            return
        self._ledger.load([range(epoch * self._ledger.rows)] if epoch else [])
        self._ended = dict.fromkeys(self._workers, epoch)
        peers = np.array(self._workers, np.int32)
        for rank in self._workers:
            self._port.send(rank, Start(epoch, self._exchange_seconds, peers, self._model.weights))
        self._roster.keep_calling(self._workers, lambda: not self._stopping, longest=2.0)

    def receive(self, source: int, message: Message) -> None:
        self._roster.receive(source, message)
        if isinstance(message, Snapshot) and source in self._heard_at:
            self._unrecorded.append((source, message))
            self._go_on()

    def _changed(self, kind: str, rank: int) -> None:
        super()._changed(kind, rank)
        self._go_on()

    def _go_on(self) -> None:
        if self._busy or self._stopping:
            return
        if not self._unrecorded:
            self._finish_if_over()
            return
        arrived, self._unrecorded, self._busy = self._unrecorded, [], True
        for rank, snapshot in arrived:
            self._port.send(rank, Acknowledgement(of_push=False))
            self._note_balance(rank, snapshot)
            self._ended[rank] = max(self._ended[rank], snapshot.epochs)
            self._latest[rank] = max(
                snapshot, self._latest.get(rank, snapshot), key=lambda each: each.lap
            )
        stakes = self._stakes()
        mean = partial(
            weighted_mean, [each.weights for each in stakes], [each.alpha for each in stakes]
        )
        self._port.aggregate(mean, len(stakes), partial(self._averaged, arrived))

    def _stakes(self) -> list[Snapshot]:
        """A lost peer's weight has gone with it."""
        living = [each for rank, each in self._latest.items() if rank not in self.lost]
        return living or list(self._latest.values())

    def _averaged(self, arrived: list[tuple[int, Snapshot]], weights: Vector) -> None:
        self._model.advance(weights)
        now, jobs = self._port.now(), []
        for rank, each in arrived:
            since, self._heard_at[rank] = self._heard_at[rank], now
            place = rank, self._ledger.frontier, each.samples, 0
            rest = max(0.0, now - since - each.seconds)
            jobs += [JobRecord(*place, each.loss, since, now, each.seconds, rest)] * bool(
                each.samples
            )
        ended = [self._ended[rank] for rank in self._workers if rank not in self.lost]
        self._count(max(0, min(ended, default=0) * self._ledger.rows - self._ledger.frontier))
        if jobs:
            self._chronicle.applied(jobs)
        self._busy = False
        self._go_on()

    def _note_balance(self, rank: int, new: Snapshot) -> None:
        old = self._latest.get(rank)
        if new.halted and not any(each.halted for each in self._latest.values()):
            self._chronicle.event("balancing_halted", rank=rank)
        if self._config.method.balance and (not old or abs(old.ratio - new.ratio) > 0.02):
            self._chronicle.event("balance", rank=rank, ratio=new.ratio)

    def _finish_if_over(self) -> None:
        finals = {rank: each for rank, each in self._latest.items() if each.final}
        if not finals or {*self._workers} - self.lost - finals.keys():
            return
        mean = weighted_mean(
            *zip(*((each.weights, each.alpha) for each in finals.values()), strict=True)
        )
        self._model.advance(mean)  # without any peer that was lost since the last snapshot
        gaps = [float(np.linalg.norm(each.weights - mean)) for each in finals.values()]
        self._chronicle.event(
            "agreement",
            peers=len(finals),
            weight=sum(each.alpha for each in finals.values()),
            spread=max(gaps) / (float(np.linalg.norm(mean)) or 1.0),
            building_seconds=max(each.building_seconds for each in finals.values()),
            scoring_seconds=max(each.scoring_seconds for each in finals.values()),
            skipped_share=fmean(each.skipped_share for each in finals.values()),
        )
        self._finish()
