"""How long a sweep's points will take."""

from collections import defaultdict
from collections.abc import Iterable

from eddl.sweep.procedure import Point
from eddl.sweep.processes import cores


class Estimate:
    """The procedures' own guesses, scaled by how finished points of each clock and model fared."""

    def __init__(self) -> None:
        self._guessed: dict[tuple[str, str], float] = defaultdict(float)
        self._taken: dict[tuple[str, str], float] = defaultdict(float)

    def correct(self, point: Point, seconds: float) -> None:
        self._guessed[_kind(point)] += point.procedure.seconds(point)
        self._taken[_kind(point)] += seconds

    def of(self, points: Iterable[Point]) -> str:
        seconds: dict[str, list[float]] = {"wall": [], "virtual": []}
        for point in points:
            guessed, taken = self._guessed[_kind(point)], self._taken[_kind(point)]
            scale = taken / guessed if guessed else 1
            seconds[point.clock].append(scale * point.procedure.seconds(point))
        simulated = max([sum(seconds["virtual"]) / cores(), *seconds["virtual"]])
        return duration(sum(seconds["wall"]) + simulated)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _kind(point: Point) -> tuple[str, str]:
    return point.clock, point.config.model.name
