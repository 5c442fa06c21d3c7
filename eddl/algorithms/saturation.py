"""Whether the leader's link limits the cluster (the paper's section 4.3), and what to do then."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import ceil, inf

from eddl.errors import require

# A change of bandwidth moves the sync time by this factor, and by this share of a job's life.
CHANGE_FACTOR = 1.5
CHANGE_SHARE = 0.2


@dataclass
class SaturationSettings:
    """The `saturation` settings."""

    ramp: bool = False
    """Admit the workers one at a time, and measure the bandwidth usage coefficient (BUC) at each
    size."""
    rule: str = "tolerant"
    """With `tolerant`, the saturation size is where BUC peaks. With `paper`, it is where BUC first
    fails to rise."""

    def __post_init__(self) -> None:
        require(
            self.rule in RULES,
            f"saturation.rule={self.rule} is unknown. Choose from {', '.join(RULES)}.",
        )


@dataclass(frozen=True)
class Reading:
    """Means over a stretch of jobs. Waiting for a slower worker counts as compute, not as sync."""

    workers: int
    compute_seconds: float
    sync_seconds: float
    samples_per_second: float

    @property
    def buc(self) -> float:
        """The bandwidth usage coefficient, n / t_sync."""
        return self.workers / max(self.sync_seconds, 1e-9)

    @property
    def jobs_per_second(self) -> float:
        return self.workers / (self.compute_seconds + self.sync_seconds)


def paper_rule(ramp: Sequence[Reading]) -> int | None:
    """The size at which one more worker first fails to raise BUC."""
    for before, after in pairwise(ramp):
        if after.buc <= before.buc:
            return before.workers
    return None


def tolerant_rule(ramp: Sequence[Reading]) -> int | None:
    """The size at which BUC peaks, once two more workers have added under half their share.

    On a fast link t_sync is tiny and BUC is mostly noise, but throughput still grows.
    """
    for known in range(3, len(ramp) + 1):
        peak = max(ramp[:known], key=lambda reading: reading.buc)
        before, last = ramp[known - 3], ramp[known - 1]
        added_share = 2 * before.jobs_per_second / before.workers
        gained = last.jobs_per_second - before.jobs_per_second
        if peak.workers <= before.workers and gained < added_share / 2:
            return peak.workers
    return None


RULES: dict[str, Callable[[Sequence[Reading]], int | None]] = {
    "tolerant": tolerant_rule,
    "paper": paper_rule,
}


def estimate_size(reading: Reading, in_rounds: bool) -> int | None:
    """The saturation size from one cluster size alone, by Little's law.

    A saturated link keeps X·c workers computing, at X jobs a second of c seconds each, and one in
    transfer. Any others queue. In rounds, updates return only after the downloads, so it takes
    twice as many to keep the link busy.
    """
    computing = reading.jobs_per_second * reading.compute_seconds
    needed = (2 if in_rounds else 1) * computing + 1
    queueing = reading.workers - needed  # some of it is only collisions
    return ceil(needed) if queueing > max(1.5, needed / 4) else None


def has_changed(earlier: Sequence[Reading], recent: Sequence[Reading]) -> bool:
    """Whether every recent sync time is clearly longer than every earlier one, or shorter."""

    def longer(slow: Reading, fast: Reading) -> bool:
        extra = slow.sync_seconds - fast.sync_seconds
        life = slow.compute_seconds + slow.sync_seconds
        return slow.sync_seconds > CHANGE_FACTOR * fast.sync_seconds and extra > CHANGE_SHARE * life

    pairs = list(product(earlier, recent))
    rose, fell = all(longer(b, a) for a, b in pairs), all(longer(a, b) for a, b in pairs)
    return bool(pairs) and (rose or fell)


# The paper finds that async needs 30 epochs where sync needs 20, so it must be that much faster.
WORTH_ASYNC = 1.5
WORTH_STAYING = 1.25
FIRST_READINGS = 3


class Synchrony:
    """The choice of sync or async, from the measured straggling and saturation."""

    def __init__(self) -> None:
        self._link_limit = inf  # jobs a second, as seen when async saturated the link
        self._agreeing, self._needed = 0, FIRST_READINGS

    def forget_link(self) -> None:
        self._link_limit = inf

    def async_gain(
        self, reading: Reading, batch_seconds: Collection[float], in_rounds: bool
    ) -> float:
        """Async's jobs a second over sync's. The mode in use is measured, the other predicted."""
        saturated = estimate_size(reading, in_rounds) is not None
        if in_rounds:
            exchange = 2 * reading.sync_seconds / (reading.workers + 1)
            free = sum(1 / (seconds + exchange) for seconds in batch_seconds)
            return 1.0 if saturated else min(free, self._link_limit) / reading.jobs_per_second
        if saturated:
            self._link_limit = reading.jobs_per_second
        exchange = min(reading.sync_seconds, 1 / reading.jobs_per_second)
        one_round = max(batch_seconds) + exchange * (reading.workers + 1) / 2
        return max(1.0, reading.jobs_per_second * one_round / reading.workers)

    def should_switch(self, async_gain: float, in_rounds: bool) -> bool:
        """It takes several readings in a row, and twice as many after each switch."""
        better = async_gain >= WORTH_ASYNC if in_rounds else async_gain < WORTH_STAYING
        self._agreeing = self._agreeing + 1 if better else 0
        if self._agreeing < self._needed:
            return False
        self._agreeing, self._needed = 0, 2 * self._needed
        return True
