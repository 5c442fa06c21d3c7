"""Picking the points that a criterion needs, and putting them into words."""

from collections.abc import Iterable
from typing import TypeVar

import pandas as pd
from measurements.numbers import settled

from claims.claim import NotMeasured
from eddl.figures.curves import Curve, Point
from eddl.studies.figures.derived import matched_epochs
from eddl.studies.figures.sync_async import main_study

T = TypeVar("T")

METHODS = ("sync", "async")
REAL_DATA = ("sync_async.mnist", "sync_async.naticusdroid")
SIZES = (4, 8, 16)  # the least that a criterion about each cluster size needs


def at(points: Curve, x: int) -> Point:
    if x not in points:
        raise NotMeasured
    return points[x]


def covering(points: dict[int, T], *xs: int) -> dict[int, T]:
    """All of `points`, if they include each of `xs`."""
    if not points.keys() >= {*xs}:
        raise NotMeasured
    return points


def ends(xs: Iterable[int]) -> tuple[int, int]:
    """The least and the greatest of two or more."""
    ordered = sorted(xs)
    if len(ordered) < 2:
        raise NotMeasured
    return ordered[0], ordered[-1]


def paired(*curves: Curve, above: int = 0) -> dict[int, tuple[Point, Point]]:
    """The points that both curves have, beyond `above`."""
    first, second = curves
    pairs = {x: (first[x], second[x]) for x in first if x in second and x > above}
    if not pairs:
        raise NotMeasured
    return pairs


def stages(rows: pd.DataFrame) -> tuple[int, int, int]:
    """The epoch counts that stand for the paper's 10, 20 and 30."""
    if (matched := matched_epochs(main_study(rows))) is None:
        raise NotMeasured
    middle, last = matched
    return middle // 2, middle, last


def span(numbers: Iterable[float], form: str = ".2f") -> str:
    """As in "1.02 to 1.50"."""
    ordered = sorted(map(settled, numbers))
    if not ordered:
        raise NotMeasured
    return " to ".join(dict.fromkeys(format(ordered[end], form) for end in (0, -1)))


def by_size(numbers: dict[int, float], form: str = ".2f") -> str:
    """As in "1.02, 1.50 at 4, 8 workers"."""
    texts = ", ".join(format(number, form) for number in numbers.values())
    return f"{texts} at {', '.join(map(str, numbers))} workers"


def tally(checks: list[bool]) -> str:
    return f"{sum(checks)} of {len(checks)}"
