"""From rows to curves: a mean and its spread over seeds, at each point."""

from dataclasses import dataclass
from math import hypot, sqrt

import pandas as pd

TIME_NOISE = 0.02  # of the smaller value
ACCURACY_NOISE = 0.002
ONE_SEED_ACCURACY_NOISE = 0.01


@dataclass(frozen=True)
class Point:
    mean: float
    deviation: float = 0.0
    seeds: int = 1

    def exceeds(self, other: "Point") -> bool:
        """Whether this time or rate is the larger by more than noise."""
        return self._leads(other, TIME_NOISE * other.mean)

    def outscores(self, other: "Point") -> bool:
        """Whether this accuracy is the higher by more than noise."""
        repeated = min(self.seeds, other.seeds) > 1
        return self._leads(other, ACCURACY_NOISE if repeated else ONE_SEED_ACCURACY_NOISE)

    def _leads(self, other: "Point", floor: float) -> bool:
        error = hypot(self.deviation / sqrt(self.seeds), other.deviation / sqrt(other.seeds))
        return self.mean - other.mean > max(2 * error, floor)


Curve = dict[int, Point]


def select(rows: pd.DataFrame, **where: object) -> pd.DataFrame:
    for column, value in where.items():
        rows = rows[rows[column] == value]
    return rows


def curve(rows: pd.DataFrame, y: str, x: str = "workers", **where: object) -> Curve:
    """`y` against `x`, in ascending order. A full run takes the place of an extrapolated one."""
    points = {}
    for _, group in select(rows, **where).dropna(subset=y).groupby(x):
        full = group[~group["extrapolated"]]
        by_seed = (full if len(full) else group).groupby("seed")[y].mean()
        deviation = by_seed.std() if len(by_seed) > 1 else 0.0
        points[int(group[x].iloc[0])] = Point(float(by_seed.mean()), float(deviation), len(by_seed))
    return points


def final(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the longest training."""
    return select(rows, epochs=rows["epochs"].max())
