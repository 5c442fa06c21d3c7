"""How long an emulated device takes. Both runtimes draw the same times from a seed."""

from functools import partial
from math import inf, log1p, sqrt

import numpy as np

from eddl.algorithms.effort import STEP_SAMPLES
from eddl.config import Config
from eddl.node.messages import Status
from eddl.node.port import Contention


class Pace:
    """An emulated device: the time that it takes for training and for aggregating."""

    def __init__(
        self, config: Config, rank: int, parameters: int, unpaced_step_ms: float = 0.0
    ) -> None:
        device = config.device
        self.slowdown = partial(config.schedule().slowdown, rank)
        self._rates = [(-inf, config.net.rate_of(rank) or 0.0)] + [
            (each.at, each.mbps) for each in config.net.schedule() if each.rank in (None, rank)
        ]
        self.step_ms = config.step_ms_of(rank) or unpaced_step_ms
        self._update_ms = device.aggregate_ms_per_mb * parameters * 4 / 1e6
        self._aggregated_at = 0.0
        self._sigma = sqrt(log1p(device.jitter**2))
        self._random = np.random.default_rng([config.seed, rank, STEP_SAMPLES])
        own = (each for each in device.load if each.get("rank", rank) == rank)
        self._load = sorted(((each["at"], each["share"]) for each in own), key=lambda each: each[0])

    def training_seconds(self, samples: int, now: float) -> float:
        # Log-normal with a mean of 1, so that jitter keeps the average pace.
        jitter = self._random.lognormal(-(self._sigma**2) / 2, self._sigma) if self._sigma else 1
        seconds = self.step_ms / 1000 * samples / STEP_SAMPLES * jitter
        return self._under_load(seconds * self.slowdown(now), now)

    def status(self, now: float) -> Status:
        """The speed is 0 if the device is not emulated."""
        speed = 1 / (self.step_ms * self.slowdown(now)) if self.step_ms else 0.0
        load = [0.0, *(share for at, share in self._load if at <= now)][-1]
        return Status(True, speed, load, [mbps for at, mbps in self._rates if at <= now][-1])

    def contention(self, now: float) -> Contention:
        return Contention(self.status(now).load)

    def link_is_busy(self) -> bool:
        """In the simulator a short message never queues."""
        return False

    def aggregation_wait(self, updates: int, now: float) -> float:
        """The seconds until these updates are folded in, after any that came before them."""
        queued = max(0.0, self._aggregated_at - now)
        seconds = queued + self._under_load(self._update_ms / 1000 * updates, now + queued)
        self._aggregated_at = now + seconds if self._update_ms else 0.0
        return seconds

    def _under_load(self, work: float, now: float) -> float:
        """The seconds until `work` seconds of an idle device's effort are done."""
        if not self._load:
            return work
        elapsed, speed = 0.0, 1.0
        for at, share in [*self._load, (inf, 0.0)]:
            stretch = min(max(0.0, at - now - elapsed), work / speed)
            elapsed += stretch
            work = max(0.0, work - stretch * speed)
            speed = 1 - share
        return elapsed
