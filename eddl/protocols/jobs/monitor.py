"""BUC while training: readings of the link, the ramp, saturation, and changes of bandwidth."""

from collections import defaultdict, deque
from statistics import fmean

from eddl.algorithms.saturation import (
    RULES,
    Reading,
    SaturationSettings,
    estimate_size,
    has_changed,
)
from eddl.node.protocol import JobRecord, Observer

LEAST_JOBS = 12  # of a reading, so that unequal links average out
RAMP_JOBS_PER_WORKER = 2
BASELINE_READINGS = 3


class Window:
    """The jobs of one reading. It passes over each worker's first job, which finds a queue."""

    def __init__(self, workers: int, in_rounds: bool, ramping: bool) -> None:
        self._workers = workers
        self._length = RAMP_JOBS_PER_WORKER * workers if ramping else max(LEAST_JOBS, workers)
        self._in_rounds = in_rounds
        self._unsettled = workers
        self._jobs: list[JobRecord] = []
        self._opened_at = 0.0
        self._largest_round = 0

    def add(self, jobs: list[JobRecord], now: float) -> Reading | None:
        if self._unsettled > 0:
            self._unsettled -= len(jobs)
            self._opened_at = now
            return None
        together = defaultdict(list)  # a round, or one group's job
        for job in jobs:
            together[0 if self._in_rounds else job.issued_at].append(job)
        for batch in together.values():
            slowest = max(batch, key=lambda job: job.compute_seconds)
            self._jobs += [slowest._replace(samples=job.samples) for job in batch]
        # An epoch may have fewer batches than there are workers.
        self._largest_round = max(self._largest_round, len(jobs))
        if len(self._jobs) < self._length or now <= self._opened_at:
            return None
        jobs, self._jobs = self._jobs, []
        seconds, self._opened_at = now - self._opened_at, now
        return Reading(
            self._largest_round if self._in_rounds else self._workers,
            fmean(job.compute_seconds for job in jobs),
            fmean(job.sync_seconds for job in jobs),
            sum(job.samples for job in jobs) / seconds,
        )


class Monitor:
    """The watch on BUC while training. It logs saturation and changes of bandwidth."""

    def __init__(self, settings: SaturationSettings, observer: Observer) -> None:
        self.saturation_size: int | None = None
        self._rule = RULES[settings.rule]
        self._observer = observer
        self._ramp: list[Reading] = []
        self._baseline: list[Reading] = []
        self._recent: deque[Reading] = deque(maxlen=2)
        self._estimates: deque[int | None] = deque(maxlen=3)

    def restart(self) -> None:
        """The cluster's shape changed, so earlier readings say nothing about the next."""
        self._baseline.clear()
        self._recent.clear()
        self._estimates.clear()

    def ramp_step(self, reading: Reading) -> None:
        self._ramp.append(reading)
        self._observer.event(
            "buc", workers=reading.workers, buc=reading.buc, sync_seconds=reading.sync_seconds
        )
        self._declare(self._rule(self._ramp), "ramp")

    def bandwidth_changed(self, reading: Reading) -> bool:
        """The baseline is the first few readings that agree with each other."""
        self._recent.append(reading)
        if len(self._baseline) < BASELINE_READINGS and not has_changed(self._baseline, [reading]):
            self._baseline.append(reading)
        if not has_changed(self._baseline, self._recent):
            return False
        self._observer.event("bandwidth", buc_before=self._baseline[-1].buc, buc=reading.buc)
        self._ramp.clear()
        self.restart()
        return True

    def estimate(self, reading: Reading, in_rounds: bool) -> None:
        """For a flat cluster. A ramp's finding stands, and so does a close earlier estimate."""
        size = estimate_size(reading, in_rounds)
        self._estimates.append(size)
        if not self._ramp and not any(map(self._agrees, self._estimates)):
            self._declare(size, "estimate")

    def _agrees(self, size: int | None) -> bool:
        if size is None or self.saturation_size is None:
            return size == self.saturation_size
        return abs(size - self.saturation_size) <= 1

    def _declare(self, size: int | None, basis: str) -> None:
        if size != self.saturation_size:
            self.saturation_size = size
            self._observer.event("saturation", size=size, basis=basis)
