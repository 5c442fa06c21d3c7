"""Check that the published tables still hold for this code. The exit code is 0 if they do.

Each sweep has a simulated point run again, and so has each method. A point that is timing only runs
whole. Any other runs to an early score, before another processor's rounding has had time to grow.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.cli.compose import configure
from eddl.data.download import NAMED_SETS, cache_folder
from eddl.errors import EddlError, report, require
from eddl.sweep import ROOT, load
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.processes import execute
from eddl.sweep.provenance import PROVENANCE
from eddl.sweep.published import manifest
from eddl.sweep.table import early_score
from eddl.sweep.training import read_history, read_summary

TOLERANCE = 2e-4
# A codec's rounding, and a τ or a choice of rows that follows the loss, enlarge the last bits.
LOOSE_TOLERANCE = 0.02
SENSITIVE = ("auto", "adaptive_tau", "edgegossip")
DEBIAN_DATA = Path("/usr/share/datasets")


@dataclass(frozen=True)
class Check:
    """A published row, and the point that should give its values again."""

    table: str
    settings: str
    point: Point
    published: dict[str, float]
    tolerance: float

    def failures(self, folder: Path) -> list[str]:
        if "train_seconds" in self.published:
            found = read_summary(folder)
        else:
            found = early_score(read_history(folder, "curve").to_dict("list"))
        return [
            f"{key} is {found.get(key, 0):.6g}, and {value:.6g} was published"
            for key, value in self.published.items()
            if not isclose(found.get(key, 0), value, rel_tol=self.tolerance)
        ]


def check_of(table: str, row: "pd.Series[Any]", data: list[str]) -> Check:
    arguments = (*shlex.split(str(row.settings)), *data)
    config = configure(arguments)
    tolerance = LOOSE_TOLERANCE if row.method in SENSITIVE else TOLERANCE
    if config.cluster.timing_only:
        published = {"train_seconds": row.train_seconds}
    else:
        published = {key: row[key] for key in ("early_samples", "early_seconds", "early_loss")}
        # A target ends the run. It must not change how often the model is scored.
        every = config.score_every_samples(int(row.train_rows)) / row.train_rows
        target = row.early_loss * (1 + tolerance)
        config = replace(config, target_loss=target, score_every_epochs=every)
    return Check(table, str(row.settings), Point(config, arguments), published, tolerance)


def candidates(table: pd.DataFrame) -> pd.DataFrame:
    """The last row of each simulated run. Short ones with several workers come first."""
    rows = table.query("clock == 'virtual' and status == 'finished' and not extrapolated")
    rows = rows.dropna(subset="settings").drop_duplicates("run", keep="last")
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "early_samples"])))
    rows = rows[rows.early_samples.notna() | rows.settings.str.contains("timing_only=true")]
    order = {"alone": rows.workers < 2, "slow": rows.model.isin(["lenet"])}
    return rows.assign(**order).sort_values([*order, "early_samples", "workers"], kind="stable")


def data_for(row: "pd.Series[Any]", folder: Path | None) -> list[str] | None:
    """The settings that find the row's data on this machine, or None. Nothing is downloaded."""
    if row.synthetic:
        return []
    name = str(row.data)
    given = dict(each.split("=", 1) for each in shlex.split(str(row.settings))).get("data.path")
    places = list(folder.rglob(given or name)) if folder else []
    if name in NAMED_SETS and not given:
        cached = cache_folder() / name
        if all((cached / each.name).exists() for each in NAMED_SETS[name].files):
            return []
        places += DEBIAN_DATA.glob(name.replace("_", "-"))
    return [f"data.path={places[0]}"] if places else None


def checks_of(name: str, table: pd.DataFrame, seen: set[str], data: Path | None) -> Iterator[Check]:
    """One of each part that is timing only, one that trains, and any method not yet `seen`."""
    kinds: set[str] = set()
    for _, row in candidates(table).iterrows():
        trains = pd.notna(row.early_samples)
        kind = "trains" if trains else f"times {row.part}"
        is_due = kind not in kinds or (trains and row.method not in seen)
        if is_due and (found := data_for(row, data)) is not None:
            kinds.add(kind)
            seen.update([row.method] if trains else [])
            yield check_of(name, row, found)


def provenance_failures(table: pd.DataFrame) -> list[str]:
    if table[list(PROVENANCE)].isna().any(axis=None):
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


def verify(names: list[str], results: Path, data: Path | None, needs_data: bool) -> None:
    failures: list[str] = []
    checks: list[Check] = []
    seen: set[str] = set()
    for name in names:
        table = load(name, results)
        if "commit" not in table:
            print(f"not verified: {name} is older than the record of commits")
            continue
        failures += [f"{name}: {each}" for each in provenance_failures(table)]
        if "settings" in table and len(candidates(table)):
            checks += (own := list(checks_of(name, table, seen, data)))
            if not own:
                print(f"not verified: the data of {name} is not on this machine. See --data.")
                failures += [f"{name}: its data is missing"] if needs_data else []
    for check, wrong in rerun(checks):
        print(f"{'DIFFERS' if wrong else 'holds'}: {check.table}, {check.settings}")
        failures += [f"{check.table}: {each}" for each in wrong]
    if failures:
        remedy = "If the change is meant, make these tables anew with experiments/publish.py."
        raise EddlError("\n  ".join([f"The published tables do not hold. {remedy}", *failures]))
    print(f"{len(checks)} points were run again, and all hold.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help="such as lrs (default: all)")
    parser.add_argument("--results", type=Path, default=ROOT / "results", help="the tables' folder")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("EDDL_TEST_DATA"),
        help="a folder with the real data sets (default: $EDDL_TEST_DATA)",
    )
    parser.add_argument("--all-data", action="store_true", help="fail if a table's data is missing")
    options = parser.parse_args()
    try:
        require(options.results.is_dir(), f"{options.results} is not a folder. Check --results.")
        verify(options.names or list(manifest()), options.results, options.data, options.all_data)
    except EddlError as error:
        return report(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
