"""Check that the published tables still hold for this code. The exit code is 0 if they do.

Each sweep has a simulated point run again, and so has each update rule that any sweep uses. A point
that is timing only runs whole, and any other runs to its second score. Training enlarges the last
bits, so the bounds are wider on a machine that rounds otherwise than the table's did.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import count
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from checkout import ROOT

from eddl.cli.compose import configure
from eddl.config import Config
from eddl.data.download import NAMED_SETS, cache_folder
from eddl.errors import EddlError, report, require
from eddl.sweep import load
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.processes import execute
from eddl.sweep.provenance import PROVENANCE, rounding
from eddl.sweep.published import manifest
from eddl.sweep.table import EARLY, EARLY_SCORES, early_score
from eddl.sweep.training import read_history, read_summary

TOLERANCE = 2e-4
# With other rounding. Other BLAS kernels moved a loss by up to 0.8%, and that of `auto` by 16%.
LOSS_TOLERANCE, AUTO_TOLERANCE = 0.03, 0.4
TIMED_BY_LOSS = ("auto", "adaptive_tau", "edgegossip")
# Assumed for rows that name none, since they hold with it: OpenBLAS's Haswell kernel and AVX-512.
USUAL_ROUNDING = "r946152b5"
OF_A_RULE = ("method", "optimizer", "dispatch", "leader", "net.sends", "cluster.timing_only")
SLOW_MODELS = ("lenet", "alexnet")  # one point of a table is enough
DEBIAN_DATA = Path("/usr/share/datasets")

Row = Any  # of a table


class ShortConfig(Config):
    """A run that ends at its second score. A real target would change what `auto` chooses."""

    scores = count(1)  # each point has a process of its own

    def is_on_target(self, accuracy: Any, r2: Any, loss: Any) -> Any:
        is_enough = not np.ndim(loss) and next(self.scores) >= EARLY_SCORES
        return super().is_on_target(accuracy, r2, loss) | is_enough


@dataclass(frozen=True)
class Check:
    """A published row, and the point that should give its values again."""

    table: str
    row: Row
    point: Point

    @classmethod
    def of(cls, table: str, row: Row, settings: dict[str, str]) -> "Check":
        arguments = tuple(f"{key}={value}" for key, value in settings.items())
        config = configure(arguments)
        if not config.cluster.timing_only:
            config = ShortConfig(**{key.name: getattr(config, key.name) for key in fields(config)})
        return cls(table, row, Point(config, arguments))

    @property
    def rounds_alike(self) -> bool:
        published = self.row.get("rounding")
        return bool(rounding() == (USUAL_ROUNDING if pd.isna(published) else published))

    def tolerance(self, key: str) -> float:
        if self.rounds_alike or self.point.config.cluster.timing_only:
            return TOLERANCE
        if key == "early_loss" or self.row.method in TIMED_BY_LOSS:
            return AUTO_TOLERANCE if self.row.method == "auto" else LOSS_TOLERANCE
        return TOLERANCE

    def failures(self, folder: Path) -> list[str]:
        if self.point.config.cluster.timing_only:
            found = {"train_seconds": read_summary(folder)["train_seconds"]}
        else:
            curve = read_history(folder, "curve").to_dict("list")
            found = dict.fromkeys(EARLY, 0) | early_score(curve)
        return [
            f"{key} is {value:.6g}, and {self.row[key]:.6g} was published"
            for key, value in found.items()
            if not isclose(value, self.row[key], rel_tol=self.tolerance(key))
        ]


def candidates(table: pd.DataFrame) -> pd.DataFrame:
    """The last row of each simulated run. First come the short ones in which rules matter most."""
    rows = table.query("clock == 'virtual' and status == 'finished' and not extrapolated")
    rows = rows.drop_duplicates("run", keep="last").reindex(columns=rows.columns.union([*EARLY]))
    rows = rows[rows.early_loss.notna() | rows.settings.str.contains("timing_only=true")]
    order = {
        "few": rows.workers < 4,
        "even": rows.stragglers == 0,
        "skewed": rows.settings.str.contains("partition=(?:dirichlet|shards)"),  # rounding grows
        "samples": rows.early_samples,
    }
    return rows.assign(**order).sort_values([*order, "mbps", "workers"], kind="stable")


def settings_of(row: Row) -> dict[str, str]:
    return dict(each.split("=", 1) for each in shlex.split(row.settings))


def rule_of(row: Row) -> frozenset[str]:
    """What tells one update rule from another. A number only tunes a rule."""
    return frozenset(
        key if value[:1].isdigit() else f"{key}={value}"
        for key, value in settings_of(row).items()
        if key.startswith(OF_A_RULE)
    )


def with_data(row: Row, folders: list[Path]) -> dict[str, str] | None:
    """The row's settings, with its data on this machine, or None. Nothing is downloaded."""
    settings = settings_of(row)
    if row.synthetic:
        return settings
    name = settings.pop("data.path", None) or row.data
    if named := NAMED_SETS.get(row.data):
        is_whole = name.replace("-", "_") == row.data  # and no subset
        if is_whole and all(file.is_in(cache_folder() / row.data) for file in named.files):
            return settings
    names = name, name.replace("_", "-")
    found = (path for folder in folders for each in names for path in folder.rglob(each))
    return next((settings | {"data.path": str(path)} for path in found), None)


def checks_of(
    name: str, table: pd.DataFrame, seen: set[frozenset[str]], folders: list[Path]
) -> Iterator[Check]:
    """A point that trains, one that is timing only, and one for each rule not yet `seen`."""
    kinds: set[bool] = set()
    for _, row in candidates(table).iterrows():
        trains, rule = pd.notna(row.early_loss), rule_of(row)
        is_due = trains not in kinds or (rule not in seen and row.model not in SLOW_MODELS)
        if is_due and (settings := with_data(row, folders)):
            kinds.add(trains)
            seen.add(rule)
            yield Check.of(name, row, settings)


def provenance_failures(table: pd.DataFrame) -> list[str]:
    if table.reindex(columns=list(PROVENANCE)).isna().any(axis=None):
        return ["some rows do not say which commit made them"]
    return [] if table.clean.all() else ["some rows come from a checkout with uncommitted changes"]


def rerun(checks: list[Check]) -> Iterator[tuple[Check, list[str]]]:
    errors: dict[Point, str | None] = {}
    with tempfile.TemporaryDirectory() as runs:
        cache = Cache(Path(runs))
        points = [each.point for each in checks]
        execute(points, cache, lambda point, _, error: errors.update({point: error}))
        for check in checks:
            error = errors[check.point]
            yield check, [error] if error else check.failures(cache.folder(check.point))


def verify(names: list[str], folders: list[Path], needs_data: bool) -> None:
    tables = manifest()
    failures: list[str] = []
    checks: list[Check] = []
    seen: set[frozenset[str]] = set()
    for name in names or tables:
        require(name in tables, f"{name} is not published. Choose from {', '.join(tables)}.")
        table = load(name, ROOT / "results")
        if wrong := provenance_failures(table):
            failures += [f"{name}: {each}" for each in wrong]
        elif not tables[name].get("rerun", True):
            print(f"not run again, as published.yaml says: {name}")
        elif "sweep" in table and len(candidates(table)):
            checks += (own := list(checks_of(name, table, seen, folders)))
            if not own:
                print(f"not verified: the data of {name} is not on this machine. See --data.")
                failures += [f"{name}: its data is missing"] if needs_data else []
    if not all(check.rounds_alike for check in checks):
        print(
            "This machine rounds otherwise than the one that made some tables. Their losses are "
            f"held to {LOSS_TOLERANCE:.0%}, and those of method=auto to {AUTO_TOLERANCE:.0%}."
        )
    for check, wrong in rerun(checks):
        print(f"{'DIFFERS' if wrong else 'holds'}: {check.table}, {check.row.settings}")
        failures += [f"{check.table}: {each}" for each in wrong]
    if failures:
        remedy = "If the change is meant, make these tables anew with experiments/publish.py."
        raise EddlError("\n  ".join([f"The published tables do not hold. {remedy}", *failures]))
    require(checks, "None of these tables has a simulated point that could be run again.")
    print(f"{len(checks)} points were run again, and all hold.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help="such as lrs (default: all)")
    parser.add_argument(
        "--data",
        type=Path,
        nargs="+",
        default=[Path(each) for each in [os.environ.get("EDDL_TEST_DATA")] if each],
        metavar="FOLDER",
        help="where the real data sets are (default: $EDDL_TEST_DATA)",
    )
    parser.add_argument("--all-data", action="store_true", help="fail if a table's data is missing")
    options = parser.parse_args()
    try:
        verify(options.names, [*options.data, DEBIAN_DATA], options.all_data)
    except EddlError as error:
        return report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
