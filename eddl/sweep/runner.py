"""Carry out the plans: run what the cache lacks, then write each table and draw its figures."""

import subprocess
import sys

from eddl.errors import EddlError, explain, printable
from eddl.record.display import say
from eddl.sweep.cache import Cache, key_of
from eddl.sweep.execute import execute, missing
from eddl.sweep.needs import require_runnable
from eddl.sweep.plan import Plan, describe, duration, estimate
from eddl.sweep.point import Point, Row
from eddl.sweep.rows import failed_row, measured_rows, warnings_of
from eddl.sweep.table import ROOT, store, stored_rows

DRAW_SECONDS = 300


class Runner:
    def __init__(self, plans: list[Plan], cache: Cache) -> None:
        """Raises on any bad input, before anything runs."""
        self._plans = plans
        self._cache = cache
        self._left = missing((point for plan in plans for point in plan.points), cache)
        self._total = len(self._left)
        self._errors: dict[str, str] = {}
        self._failures: list[str] = []
        for point in self._left:
            require_runnable(point)
        for plan in plans:
            stored_rows(plan.table)

    def announce(self) -> None:
        say("\n".join(describe(self._plans, self._cache)))

    def run(self) -> None:
        """Goes on past failures, and raises them together at the end."""
        for plan in self._plans:
            keys = set(map(key_of, plan.points))
            execute([each for each in self._left if key_of(each) in keys], self._cache, self._ended)
            self._store(plan)
            self._warn(plan)
            self._draw(plan)
        if self._failures:
            heading = f"{len(self._failures)} failed. The same command tries only these again."
            raise EddlError("\n  ".join([heading, *self._failures]))

    def _ended(self, point: Point, seconds: float, error: str | None) -> None:
        self._left.remove(point)
        if error:
            self._errors[key_of(point)] = error
        outcome = "failed after" if error else "took"
        say(
            f"[{self._total - len(self._left)}/{self._total}] {point} {outcome} "
            f"{duration(seconds)}, about {duration(estimate(self._left))} left"
        )

    def _rows(self, plan: Plan, point: Point) -> list[Row]:
        error = self._errors.get(key_of(point))
        if error is None:
            try:
                return measured_rows(point, self._cache)
            except Exception as cause:
                error = str(explain(cause, point.config.traceback))
                self._cache.forget(point)
        self._failures.append(f"{plan.sweep.name} {point}: {error} See {self._cache.folder(point)}")
        return [failed_row(point, error)]

    def _store(self, plan: Plan) -> None:
        about = {"sweep": plan.sweep.name, "scale": plan.sweep.scale}
        rows = [row | about for point in plan.points for row in self._rows(plan, point)]
        parts = {(point.part, point.clock) for point in plan.points}

        def replaces(row: dict[str, str]) -> bool:
            rerun = plan.whole or (row["part"], row["clock"]) in parts
            return row["scale"] == plan.sweep.scale and rerun

        store(plan.table, rows, replaces)
        say(f"Wrote {plan.table}")

    def _warn(self, plan: Plan) -> None:
        """Each warning once, also those of runs that came from the cache."""
        points: dict[str, list[Point]] = {}
        for point in filter(self._cache.has, plan.points):
            for warning in warnings_of(point, self._cache):
                points.setdefault(warning, []).append(point)
        for warning, (first, *others) in points.items():
            more = f", and {len(others)} more" if others else ""
            say(printable(f"warning: {warning} ({first}{more})"))

    def _draw(self, plan: Plan) -> None:
        script = ROOT / "plots" / f"{plan.sweep.name}.py"
        if script.exists():
            command = [sys.executable, str(script), str(plan.table)]
            try:
                subprocess.run(command, check=True, timeout=DRAW_SECONDS)
            except subprocess.SubprocessError:
                self._failures.append(f"plots/{script.name} did not draw {plan.table}.")
