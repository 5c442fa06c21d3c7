"""Simulate each option to the target, and add the sending of the data and a range."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from eddl.config import Config
from eddl.data import Dataset
from eddl.data.load import load_dataset
from eddl.devices.energy import cluster_watts
from eddl.devices.memory import WILL_NOT_FIT
from eddl.devices.relay import WIRE_BYTES_PER_BYTE, Relay, relay_of
from eddl.errors import BadInput
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.processes import execute
from eddl.sweep.training import read_history, read_summary

Range = tuple[float, float]


@dataclass(frozen=True)
class Option:
    """One choice of boards and links. It has either a time, or a `problem`.

    `eddl plan --json` prints these as `options`, beside `advice` and `basis`. `seconds` and
    `joules` are to the target. They include the sending of the rows, which takes no time where rows
    stay on their nodes or come from a Dataset, and leave out start-up and scoring. Their ranges are
    for boards that are faster or slower by the profile's `uncertainty`, and are calculated, not
    simulated. A `problem` is a missed target, a failure, or too little memory. One board alone has
    the `net` none.
    """

    device: str
    net: str
    boards: int  # with the leader
    mbps: float | None  # of the leader's link
    settings: tuple[str, ...]  # with which eddl-train simulates it
    seconds: float | None = None
    joules: float | None = None
    seconds_range: Range | None = None
    joules_range: Range | None = None
    send_seconds: float | None = None  # the part of `seconds` that comes before training
    problem: str | None = None
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.boards == 1:
            return f"one {self.device} alone"
        rate = f" at {self.mbps:g} Mbps" if self.mbps else ""
        return f"{self.boards} × {self.device} on {self.net}{rate}"


class Planner:
    """The options' simulations, which go through the sweeps' cache."""

    def __init__(self, points: list[Point], runs: Path, progress: Callable[[str], None]) -> None:
        self._points, self._cache, self._progress = points, Cache(runs), progress
        self._errors: dict[Point, str] = {}
        self._done = sum(map(self._cache.has, points))

    def options(self) -> list[Option]:
        """It gives up early if neither the smallest clusters get there, nor the largest."""
        largest_first = sorted(self._points, key=lambda each: -each.config.workers)
        fewest = largest_first[-1].config.workers
        self._progress(f"Simulating {len(self._points)} options, of which {self._done} are cached")
        first = self._simulated([each for each in self._points if each.config.workers == fewest])
        tried = first if any(map(self._has_reached, first)) else self._simulated(largest_first[:1])
        if not any(map(self._has_reached, tried)):
            raise BadInput(self._errors.get(first[0]) or self._missed(first[0]))
        self._simulated(largest_first)
        return list(map(self._option, self._points))

    def _simulated(self, points: list[Point]) -> list[Point]:
        due = [each for each in points if not (self._cache.has(each) or each in self._errors)]
        execute(due, self._cache, self._ended)
        return points

    def _ended(self, point: Point, seconds: float, error: str | None) -> None:
        self._done += 1
        if error:
            self._errors[point] = error
        self._progress(f"[{self._done}/{len(self._points)}] {_blank(point)}, in {seconds:.0f} s")

    def _summary(self, point: Point) -> dict[str, Any]:
        return read_summary(self._cache.folder(point))

    def _has_reached(self, point: Point) -> bool:
        return point not in self._errors and self._summary(point)["seconds_to_target"] is not None

    def _missed(self, point: Point) -> str:
        curve, config = read_history(self._cache.folder(point), "curve"), point.config
        if config.target_accuracy is None:
            best = f"a test loss of {curve['test_loss'].min():.4g}"
        else:
            best = f"{curve['accuracy'].fillna(curve['r2']).max():.4g}"
        key, _ = config.length
        length = self._summary(point)["config"].get(key, config.length[1])
        return (
            f"The target is not reached: with {key}={length:g}, {_blank(point)} gets to {best} at "
            f"best. Raise {key}, or ask for less."
        )

    def _option(self, point: Point) -> Option:
        option, config = _blank(point), point.config
        if not self._has_reached(point):
            return replace(option, problem=self._errors.get(point) or self._missed(point))
        summary = self._summary(point)
        option = replace(option, warnings=tuple(summary["warnings"]))
        if too_large := [each for each in option.warnings if each.startswith(WILL_NOT_FIT)]:
            return replace(option, problem=too_large[0])
        relay = relay_of(config, self._dataset) if _relays(config) else Relay()
        factor = max(config.device.of(rank).uncertainty for rank in config.ranks)
        seconds = summary["seconds_to_target"] + relay.seconds()
        least, most = _training_range(config, summary, factor)
        bounds = least + relay.seconds(1 / factor), most + relay.seconds(factor)
        option = replace(
            option, seconds=seconds, seconds_range=bounds, send_seconds=relay.seconds()
        )
        if summary["joules"] is None:
            return option
        shares = dict.fromkeys(config.ranks, 0.0) | {0: relay.compressing / (relay.seconds() or 1)}
        joules = summary["joules"] + (cluster_watts(config, shares) or 0) * relay.seconds()
        watts = joules / seconds
        return replace(option, joules=joules, joules_range=(watts * bounds[0], watts * bounds[1]))

    @cached_property
    def _dataset(self) -> Dataset:
        return load_dataset(self._points[0].config.data)


def _blank(point: Point) -> Option:
    config = point.config
    net, mbps = (config.net.name, config.net.rate_of(0)) if config.workers else ("none", None)
    return Option(config.device.name, net, len(config.ranks), mbps, point.arguments)


def _relays(config: Config) -> bool:
    return bool(config.workers) and not config.keeps_data_on_nodes


def _training_range(config: Config, summary: dict[str, Any], factor: float) -> Range:
    """For boards that are that much faster, and slower, if training goes the same way.

    The boards' part of the time is at most that of the leader and the busiest worker together.
    However fast they are, the leader's bytes must cross its link.
    """
    seconds, net = summary["seconds_to_target"], config.net
    leader, *workers = summary.get("busy_shares", [1.0])
    busy = seconds * min(1, leader + max(workers, default=0))
    directions = 2 if (net.medium, net.duplex) == ("switched", "full") else 1
    mbps = directions * (net.rate_of(0) or float("inf"))
    wire = summary["leader_bytes"] * WIRE_BYTES_PER_BYTE * 8e-6 / mbps
    return max(seconds - (1 - 1 / factor) * busy, min(wire, seconds)), seconds + (factor - 1) * busy
