"""A node's time for a sample, from what competes with it (Han et al., TPDS 2021, section 3.3)."""

from collections import deque
from math import exp, log, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

KEPT_SAMPLES = 200
RIDGE = 1e-4
DRIFT_SAMPLES = 3


class Contention(NamedTuple):
    """What other programs use."""

    cpu: float = 0.0  # a share of all cores
    network_mbps: float = 0.0
    disk_mbps: float = 0.0


class Predictor:
    """t = t₀·RG(U), with log RG from ridge regression, and t₀ from the latest samples."""

    def __init__(self) -> None:
        self._features: deque[NDArray[np.float64]] = deque(maxlen=KEPT_SAMPLES)
        self._logs: deque[float] = deque(maxlen=KEPT_SAMPLES)

    @property
    def knows_any(self) -> bool:
        return bool(self._logs)

    def record(self, contention: Contention, seconds_per_sample: float) -> None:
        self._features.append(_features(contention))
        self._logs.append(log(max(seconds_per_sample, 1e-12)))

    def seconds_per_sample(self, contention: Contention) -> float:
        features, logs = np.array(self._features), np.array(self._logs)
        centred = features - features.mean(axis=0)
        ridge = RIDGE * len(logs) * np.eye(features.shape[1])
        slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ (logs - logs.mean()))
        unhindered = np.median((logs - features @ slopes)[-DRIFT_SAMPLES:])
        # A load that it has never seen is no reason to predict a time that it has never seen.
        low, high = logs.min() - log(2), logs.max() + log(2)
        return exp(min(max(unhindered + _features(contention) @ slopes, low), high))


def _features(contention: Contention) -> NDArray[np.float64]:
    """Work that takes the share u of the processor makes a step 1/(1 − u) times as long."""
    cpu, network, disk = contention
    return np.array(
        [-log1p(-min(cpu, 0.99)), cpu**2, log1p(network / 100) / 10, log1p(disk / 100) / 10]
    )
