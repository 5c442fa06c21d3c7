"""Rank 0 under gossip: it starts the peers, and records their weighted mean. It leads nothing."""

from functools import partial
from statistics import fmean

import numpy as np

from eddl.algorithms.aggregation import weighted_mean
from eddl.nn import Vector
from eddl.node.messages import Message
from eddl.node.protocol import Coordinator, JobRecord
from eddl.protocols.gossip.messages import Acknowledgement, PeerReport, Start

SLOWEST_BYTES_PER_SECOND = 1e6


class GossipRecorder(Coordinator):
    """Rank 0's role under gossip. Its ledger only counts the epochs that all peers have ended."""

    def start(self) -> None:
        super().start()
        self._latest: dict[int, PeerReport] = {}
        self._heard_at = dict.fromkeys(self.workers, self.node.now())
        self._unrecorded: list[tuple[int, PeerReport]] = []
        self._exchange_seconds = self.model.weights.nbytes / SLOWEST_BYTES_PER_SECOND
        epoch = self.ledger.frontier // self.ledger.rows
        if epoch >= self.config.epochs:  # the checkpoint is of the very end
            self.finish()
            return
        self.ledger.load([range(epoch * self.ledger.rows)] if epoch else [])
        self._ended = dict.fromkeys(self.workers, epoch)
        peers = np.array(self.workers, np.int32)
        for rank in self.workers:
            self.node.send(rank, Start(epoch, self._exchange_seconds, peers, self.model.weights))
        self.membership.keep_calling(self.workers, lambda: not self.is_stopping, longest=2.0)

    def receive(self, source: int, message: Message) -> None:
        self.membership.receive(source, message)
        if isinstance(message, PeerReport) and source in self._heard_at:
            self._unrecorded.append((source, message))
            self._go_on()

    def on_change(self, kind: str, rank: int) -> None:
        super().on_change(kind, rank)
        self._go_on()

    def _go_on(self) -> None:
        if self.is_busy or self.is_stopping:
            return
        if not self._unrecorded:
            self._finish_if_over()
            return
        arrived, self._unrecorded, self.is_busy = self._unrecorded, [], True
        for rank, report in arrived:
            self.node.send(rank, Acknowledgement(of_push=False))
            self._note_balance(rank, report)
            self._ended[rank] = max(self._ended[rank], report.epochs)
            self._latest[rank] = max(
                report, self._latest.get(rank, report), key=lambda each: each.lap
            )
        reports = self._counted_reports()
        mean = partial(
            weighted_mean, [each.weights for each in reports], [each.alpha for each in reports]
        )
        self.node.aggregate(mean, len(reports), partial(self._averaged, arrived))

    def _counted_reports(self) -> list[PeerReport]:
        """A lost peer's weight has gone with it."""
        living = [each for rank, each in self._latest.items() if rank not in self.lost]
        return living or list(self._latest.values())

    def _averaged(self, arrived: list[tuple[int, PeerReport]], weights: Vector) -> None:
        self.model.advance(weights)
        now, jobs = self.node.now(), []
        for rank, each in arrived:
            since, self._heard_at[rank] = self._heard_at[rank], now
            rest = max(0.0, now - since - each.seconds)
            if each.samples:
                done = self.ledger.frontier
                jobs.append(
                    JobRecord(
                        rank, done, each.samples, 0, each.loss, since, now, each.seconds, rest
                    )
                )
        epochs = min(
            (self._ended[rank] for rank in self.workers if rank not in self.lost), default=0
        )
        if ended := range(self.ledger.frontier, epochs * self.ledger.rows):
            self.ledger.apply(ended)
        if jobs:
            self.record.applied(jobs)
        self.is_busy = False
        self._go_on()

    def _note_balance(self, rank: int, new: PeerReport) -> None:
        old = self._latest.get(rank)
        if new.halted and not any(each.halted for each in self._latest.values()):
            self.record.event("balancing_halted", rank=rank)
        if self.config.method.balance and (not old or abs(old.ratio - new.ratio) > 0.02):
            self.record.event("balance", rank=rank, ratio=new.ratio)

    def _finish_if_over(self) -> None:
        finals = {rank: each for rank, each in self._latest.items() if each.final}
        if not finals or {*self.workers} - self.lost - finals.keys():
            return
        mean = weighted_mean(
            *zip(*((each.weights, each.alpha) for each in finals.values()), strict=True)
        )
        self.model.advance(mean)  # without any peer that was lost since the last report
        gaps = [float(np.linalg.norm(each.weights - mean)) for each in finals.values()]
        self.record.event(
            "agreement",
            peers=len(finals),
            weight=sum(each.alpha for each in finals.values()),
            spread=max(gaps) / (float(np.linalg.norm(mean)) or 1.0),
            building_seconds=max(each.building_seconds for each in finals.values()),
            scoring_seconds=max(each.scoring_seconds for each in finals.values()),
            skipped_share=fmean(each.skipped_share for each in finals.values()),
        )
        self.finish()
