"""Each worker's speed, as its reports show it."""

from collections.abc import Sequence
from statistics import median

SMOOTHING = 0.3  # the newest report's weight, if it is as large as the others


class Profiler:
    def __init__(self) -> None:
        self._seconds_per_sample: dict[int, float] = {}
        self._samples: dict[int, float] = {}

    def knows(self, worker: int) -> bool:
        return worker in self._samples

    @property
    def knows_any(self) -> bool:
        return bool(self._samples)

    def record(self, worker: int, samples: int, seconds: float) -> None:
        new = max(seconds, 1e-9) / samples
        old = self._seconds_per_sample.get(worker, new)
        usual = self._samples.get(worker, samples)
        self._samples[worker] = usual = usual + SMOOTHING * (samples - usual)
        self._seconds_per_sample[worker] = old + SMOOTHING * (samples / usual) * (new - old)

    def seconds_per_sample(self, workers: Sequence[int]) -> dict[int, float]:
        """A worker that has not reported yet is taken to be typical."""
        known = self._seconds_per_sample
        typical = 1.0 if all(map(self.knows, workers)) else median(known.values() or [1.0])
        return {worker: known.get(worker, typical) for worker in workers}

    def relative_speeds(self, workers: Sequence[int]) -> dict[int, float]:
        """1 for the fastest."""
        seconds = self.seconds_per_sample(workers)
        fastest = min(seconds.values())
        return {worker: fastest / each for worker, each in seconds.items()}
