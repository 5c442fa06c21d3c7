"""Sync or async, from the measured straggling and saturation."""

from collections.abc import Collection
from math import inf

from eddl.policies.saturation import Reading, estimate_size

# The paper finds that async needs 30 epochs where sync needs 20, so it must be that much faster.
WORTH_ASYNC = 1.5
WORTH_STAYING = 1.25
FIRST_READINGS = 3


class Synchrony:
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
