"""What the leader tells whoever keeps the results."""

from math import nan
from typing import Any, NamedTuple, Protocol


class JobRecord(NamedTuple):
    """One worker's batch whose update is in the model."""

    worker: int
    position: int
    samples: int
    staleness: int
    loss: float
    issued_at: float
    applied_at: float
    compute_seconds: float
    sync_seconds: float  # the rest of the job's life: queueing, transfers, aggregation
    cpu_share: float = nan
    net_mbps: float = nan


class Observer(Protocol):
    def applied(self, jobs: list[JobRecord]) -> None:
        """There is a new version. The model and the ledger agree until this call returns."""

    def event(self, kind: str, **details: Any) -> None: ...
