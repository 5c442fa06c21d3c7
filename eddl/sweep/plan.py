"""What a sweep is about to do, and how long that should take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from eddl.sweep.cache import Cache, key_of
from eddl.sweep.definition import Sweep
from eddl.sweep.execute import cores, missing
from eddl.sweep.point import Point


@dataclass
class Plan:
    sweep: Sweep
    points: list[Point]
    table: Path
    whole: bool  # or else the table keeps the rows of the parts that are left out


def describe(plans: list[Plan], cache: Cache) -> Iterator[str]:
    planned: dict[str, Point] = {}
    for plan in plans:
        yield f"{plan.sweep.name}, scale={plan.sweep.scale}, into {plan.table}"
        for part, grouped in groupby(plan.points, lambda point: point.part):
            points = list(grouped)
            new = [each for each in missing(points, cache) if key_of(each) not in planned]
            planned |= {key_of(each): each for each in new}
            cached = sum(map(cache.has, points))
            counts = f"{len(points)} points, {cached} cached, {len(new)} to run"
            places = ", ".join(sorted({each.config.cluster.name for each in points}))
            yield f"  {part} on {places}: {counts}, about {duration(estimate(new))}"
            yield from (f"    {key}: {', '.join(values)}" for key, values in _axes(points).items())
    total = duration(estimate(planned.values()))
    yield f"{len(planned)} to run, estimated time {total} on {cores()} cores"


def estimate(points: Iterable[Point]) -> float:
    seconds: dict[str, list[float]] = {"wall": [], "virtual": []}
    for point in points:
        seconds[point.clock].append(point.procedure.seconds(point))
    return sum(seconds["wall"]) + max([sum(seconds["virtual"]) / cores(), *seconds["virtual"]])


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _axes(points: list[Point]) -> dict[str, dict[str, None]]:
    axes: dict[str, dict[str, None]] = {}
    for point in points:
        for key, value in {"case": point.case, **point.varied}.items():
            if value:
                axes.setdefault(key, {})[value] = None
    return axes
