"""The coordinate-wise trimmed mean, which a few bad updates cannot move far (Yin et al., 2018)."""

from collections.abc import Sequence

import numpy as np

from eddl.plugins import Aggregator, Update, Vector


class TrimmedMean(Aggregator):
    """An aggregator that leaves out the share `trim` of the values at each end."""

    takes_gradients = True

    def __init__(self, trim: float = 0.25) -> None:
        if not 0 <= trim < 0.5:
            raise ValueError(f"trim={trim} must be at least 0 and below 0.5")
        self.trim = trim

    def combine(self, weights: Vector, updates: Sequence[Update]) -> Vector:
        ranked = np.sort([update.values for update in updates], axis=0)
        cut = int(self.trim * len(updates))
        return np.asarray(ranked[cut : len(updates) - cut].mean(axis=0))
