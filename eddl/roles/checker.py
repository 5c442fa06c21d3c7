"""Whether a message that could be decoded also makes sense for this run."""

from collections.abc import Collection
from math import isfinite

import numpy as np

from eddl.codecs.wire import DamagedFrame
from eddl.policies.ledger import Indexes
from eddl.roles.messages import (
    Baton,
    Done,
    Fetch,
    Job,
    Measure,
    Message,
    Outcome,
    Push,
    Regroup,
    Report,
    Round,
    Snapshot,
    Start,
    Status,
    Tally,
    Update,
)
from eddl.roles.records import JobRecord

MOST_FETCHED_BYTES = 1 << 28


class Checker:
    def __init__(self, parameters: int, rows: int, coded: bool, ranks: Collection[int]) -> None:
        self._ranks = set(ranks)
        self._parameters = parameters
        self._sent_values = 0 if coded else parameters
        self._rows = rows

    def check(self, message: Message) -> None:
        match message:
            case Job():
                named = np.concatenate([message.indexes, message.upcoming])
                inside = len(message.indexes) and named.min() >= 0 and named.max() < self._rows
                _require(inside, "it names no entries, or some that do not exist")
                _require(len(message.weights) == self._sent_values, "its model has another size")
                _require(message.budget >= 0, "its budget is negative")
            case Update():
                _require(len(message.values) == self._sent_values, "its model has another size")
                _require(_is_amount(message.held_seconds), "its time is impossible")
            case Regroup():
                _require(_is_tree(message.edges), "its topology is no tree")
                self._require_ranks(message.edges.tolist())
            case Measure():
                _require(len(message.peers), "it names no peers")
                self._require_ranks(message.peers.tolist())
                _require(0 <= message.size <= MOST_FETCHED_BYTES, "it asks for too much")
            case Fetch():
                _require(0 <= message.size <= MOST_FETCHED_BYTES, "it asks for too much")
            case Done():
                _require(_is_amount(message.seconds), "its time is impossible")
            case Status():
                amounts = (message.speed, message.load, 1 - message.load, message.mbps)
                _require(all(map(_is_amount, amounts)), "its device is impossible")
            case Round() | Outcome() | Start() | Push() | Snapshot():
                _require(len(message.weights) == self._parameters, "its model has another size")
                self._check_own_data(message)
            case Tally():
                amounts = (message.lap, message.pushes, message.rows - 1, message.throughput)
                _require(all(map(_is_amount, amounts)), "its counts are impossible")
            case Baton():
                edges = message.applied
                ordered = np.isfinite(edges).all() and (np.diff(edges, prepend=-1) > 0).all()
                _require(ordered and len(edges) % 2 == 0, "its trained spans overlap")
                width = len(JobRecord._fields)
                _require(len(message.records) % width == 0, "a job is cut short")
                _require(np.isfinite(message.records).all(), "a job is impossible")
                _require(len(message.weights) == self._parameters, "its model has another size")

    def _check_own_data(self, message: Round | Outcome | Start | Push | Snapshot) -> None:
        amounts: list[float] = []
        match message:
            case Round():
                amounts = [message.tau - 1, message.most_seconds]
            case Outcome():
                amounts = [message.rows - 1, message.samples - 1, message.seconds]
                _require(len(message.gradient) <= self._parameters, "its gradient is too long")
            case Start():
                amounts = [message.epoch, message.patience_seconds, len(message.peers) - 1]
                self._require_ranks(message.peers.tolist())
            case Snapshot():
                amounts = [
                    message.lap,
                    message.epochs,
                    message.samples,
                    message.seconds,
                    message.ratio,
                ]
                amounts += [
                    message.building_seconds,
                    message.scoring_seconds,
                    message.skipped_share,
                ]
        if isinstance(message, Push | Snapshot):
            _require(0 < message.alpha <= 1 + 1e-9, "its weight is impossible")
        _require(all(map(_is_amount, amounts)), "its counts are impossible")

    def check_answer(self, update: Update, samples: int) -> None:
        """Its reports must cover the job's entries exactly once. A loss may be NaN."""
        numbers, width = update.packed_reports, len(Report._fields)
        _require(len(numbers) % width == 0, "a report is cut short")
        amounts = np.delete(numbers.reshape(-1, width), Report._fields.index("loss"), axis=1)
        _require(np.isfinite(amounts).all() and (amounts >= 0).all(), "a report is impossible")
        covered = 0
        for report in sorted(update.reports, key=lambda each: each.offset):
            _require(report.offset == covered and report.samples, "its reports overlap")
            covered += report.samples
        _require(covered == samples, "its reports do not cover the job")
        self._require_ranks([report.worker for report in update.reports])

    def _require_ranks(self, named: list[int]) -> None:
        _require(self._ranks.issuperset(named), "it names a rank that does not exist")


def _is_amount(value: float) -> bool:
    return isfinite(value) and value >= 0


def _is_tree(edges: Indexes) -> bool:
    """Each parent is the root or an earlier child, and no rank comes twice."""
    seen = {0}
    for parent, child in zip(edges[::2].tolist(), edges[1::2].tolist(), strict=False):
        if parent not in seen or child in seen:
            return False
        seen.add(child)
    return len(edges) % 2 == 0


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise DamagedFrame(cause)
