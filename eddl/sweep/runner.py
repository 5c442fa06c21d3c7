"""Carry out sweeps: say what they will take, run what the cache lacks, and write each table."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from eddl.cluster.mpirun import find_mpirun
from eddl.cluster.testbed.run import require_buildable
from eddl.errors import BadInput, EddlError, explain, listed, printable, require
from eddl.parts import is_plugin
from eddl.record.display import say
from eddl.record.run import require_tracker
from eddl.sweep.cache import Cache, key_of
from eddl.sweep.definition import Sweep
from eddl.sweep.estimate import Estimate, duration
from eddl.sweep.procedure import Point
from eddl.sweep.processes import cores, execute
from eddl.sweep.published import compare_sweep, is_publishing
from eddl.sweep.shards import Shard, Shards
from eddl.sweep.table import Outcome, failed, measured, store, stored_rows


@dataclass
class Plan:
    """A sweep's points, and the table that they go into."""

    sweep: Sweep
    points: list[Point]
    table: Path
    whole: bool  # or else the table keeps the rows of the parts that are left out
    shard: Shard | None = None

    @property
    def own_points(self) -> list[Point]:
        return self.shard.of(self.points) if self.shard else self.points


class Runner:
    """Runs plans against one cache, and reports on its progress."""

    def __init__(self, plans: list[Plan], cache: Cache, draw: Callable[[Plan], None]) -> None:
        self._plans, self._cache, self._draw = plans, cache, draw
        points = (point for plan in plans for point in plan.own_points)
        self._left = {key_of(point): point for point in points if not cache.has(point)}
        self._total = len(self._left)
        self._estimate = Estimate()
        self._errors: dict[str, str] = {}
        self._failures: list[str] = []
        self._failed = 0
        for plan in plans:
            stored_rows(plan.table)

    def announce(self) -> None:
        """Raises on any bad input, before anything runs."""
        _require_runnable(list(self._left.values()))
        unlisted = dict(self._left)
        for plan in self._plans:
            shard = f", shard {plan.shard.number} of {plan.shard.total}" if plan.shard else ""
            say(f"{plan.sweep.name}, scale={plan.sweep.scale}{shard}, into {plan.table}")
            for part, grouped in groupby(plan.own_points, lambda point: point.part):
                points = list(grouped)
                new = [unlisted.pop(key) for key in map(key_of, points) if key in unlisted]
                cached = sum(map(self._cache.has, points))
                counts = f"{len(points)} points, {cached} cached, {len(new)} to run"
                places = ", ".join(sorted({each.config.cluster.name for each in points}))
                say(f"  {part} on {places}: {counts}, about {self._estimate.of(new)}")
                for key, values in _axes(points).items():
                    say(f"    {key}: {', '.join(values)}")
        total = self._estimate.of(self._left.values())
        say(f"{self._total} to run, estimated time {total} on {cores()} cores")

    def run(self) -> None:
        """Goes on past failures, and raises them together at the end."""
        for plan in self._plans:
            keys = set(map(key_of, plan.own_points))
            due = [point for key, point in self._left.items() if key in keys]
            execute(due, self._cache, self._ended)
            outcomes = {point: self._outcome(point) for point in plan.own_points}
            if plan.shard:
                say(f"Wrote {Shards(plan.table).store(plan.shard, outcomes)}")
                if lacking := self._gather(plan):
                    say(f"{lacking} The shard that ends last writes the table.")
            else:
                self._store(plan, outcomes)
            self._report(plan, outcomes)
        self._raise_failures()

    def gather(self) -> None:
        """Write the tables from what shards have left, and run nothing."""
        for plan in self._plans:
            shards = Shards(plan.table)
            require(
                shards.files(),
                f"{shards.folder} has no shard of {plan.table.stem}. Copy each machine's files "
                "there, and give the settings and the name= that they had.",
            )
            if lacking := self._gather(plan):
                raise BadInput(f"{lacking} Run or copy the shards that have them.")
            self._report(plan, shards.outcomes(plan.points))
        self._raise_failures()

    def _gather(self, plan: Plan) -> str | None:
        """Says what is lacking, if anything is."""
        shards = Shards(plan.table)
        with shards.locked():
            outcomes = shards.outcomes(plan.points)
            if absent := [point for point in plan.points if point not in outcomes]:
                files = listed(sorted(path.name for path in shards.files()))
                return (
                    f"{len(absent)} of {len(plan.points)} points are not in {files} with these "
                    f"settings and this code, such as {absent[0]}."
                )
            self._store(plan, outcomes)
        return None

    def _raise_failures(self) -> None:
        if self._failures:
            heading = f"{self._failed} failed. The same command tries only these again."
            raise EddlError("\n  ".join([heading, *self._failures]))

    def _ended(self, point: Point, seconds: float, error: str | None) -> None:
        del self._left[key_of(point)]
        if error:
            self._errors[key_of(point)] = error
        else:
            self._estimate.correct(point, seconds)
        outcome = "failed after" if error else "took"
        say(
            f"[{self._total - len(self._left)}/{self._total}] {point} {outcome} "
            f"{duration(seconds)}, about {self._estimate.of(self._left.values())} left"
        )

    def _outcome(self, point: Point) -> Outcome:
        if (error := self._errors.get(key_of(point))) is not None:
            return failed(point, error)
        try:
            return measured(point, self._cache.folder(point))
        except Exception as cause:
            # The run may be damaged, but a slip in a user's rows() should not cost it.
            if not (point.is_ordinary and is_plugin(point.procedure_name)):
                self._cache.forget(point)
            return failed(point, str(explain(cause, point.config.traceback)))

    def _store(self, plan: Plan, outcomes: dict[Point, Outcome]) -> None:
        about = {"sweep": plan.sweep.name, "scale": plan.sweep.scale}
        parts = {(point.part, point.clock) for point in plan.points}

        def replaces(row: dict[str, str]) -> bool:
            rerun = plan.whole or (row["part"], row["clock"]) in parts
            is_stale = is_publishing() and row.get("clean") != "True"
            return is_stale or (row["scale"] == plan.sweep.scale and rerun)

        store(plan.table, list(outcomes.values()), about, replaces)
        say(f"Wrote {plan.table}")
        axes = (key for point in plan.points for key in (*point.varied, *point.labels))
        for line in compare_sweep(plan.table, axes) if plan.sweep.is_built_in else ():
            say(line)
        try:
            if not all(each.error for each in outcomes.values()):
                self._draw(plan)
        except Exception as error:
            cause = explain(error, plan.points[0].config.traceback)
            self._failures.append(f"The figure of {plan.table} was not drawn. {cause}")
            self._failed += 1

    def _report(self, plan: Plan, outcomes: dict[Point, Outcome]) -> None:
        """Each warning and each error once, also those of runs that came from the cache."""
        warned: dict[str, list[Point]] = defaultdict(list)
        erred: dict[str, list[Point]] = defaultdict(list)
        for point, outcome in outcomes.items():
            for warning in outcome.record["summary"]["warnings"] if outcome.record else ():
                warned[warning].append(point)
            if outcome.error:
                erred[outcome.error].append(point)
        for warning, points in warned.items():
            say(printable(f"warning: {warning} ({_listed(points)})"))
        for error, points in erred.items():
            message, *frames = error.splitlines()
            folder = self._cache.path / outcomes[points[0]].rows[0]["run"]
            line = f"{_listed(points)}: {message.rstrip('.')}. See {folder}"
            self._failures += [f"{plan.sweep.name} {line}", *frames]
            self._failed += len(points)


def _require_runnable(points: list[Point]) -> None:
    for point in points:
        config = point.config
        require_tracker(config)
        needed = dict(point.procedure.programs(point))
        if config.cluster.name == "testbed":
            require_buildable(config.workers + 1)
        if config.cluster.name == "hosts":
            needed["ssh"] = "openssh-client"
        if absent := [program for program in needed if not shutil.which(program)]:
            packages = " ".join(needed[program] for program in absent)
            raise BadInput(
                f"The part {point.part} needs {' and '.join(absent)}, which the PATH lacks. "
                f"On Debian: sudo apt install {packages}"
            )
    if any(point.clock == "wall" for point in points):
        try:
            find_mpirun()
        except EddlError as error:
            raise BadInput(str(error)) from error


def _axes(points: list[Point]) -> dict[str, dict[str, None]]:
    axes: dict[str, dict[str, None]] = {}
    for point in points:
        for key, value in {"case": point.case, **point.varied}.items():
            if value:
                axes.setdefault(key, {})[value] = None
    return axes


def _listed(points: list[Point]) -> str:
    return f"{points[0]}, and {len(points) - 1} more" if len(points) > 1 else str(points[0])
