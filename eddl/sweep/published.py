"""The tables that a checkout publishes. A rerun goes beside one, and is compared with it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from eddl.sweep import ROOT, load
from eddl.sweep.provenance import PROVENANCE

PUBLISHING = "EDDL_PUBLISH"  # experiments/publish.py sets it
RERUN = ".rerun.csv"

OF_A_POINT = (
    *("part", "case", "data", "model", "method", "topology", "dispatch", "workers", "stragglers"),
    *("mbps", "duplex", "batch_size", "seed", "epochs", "workload"),
)
OF_A_RESULT = ("train_seconds", "seconds_to_target", "accuracy", "buc", "beside")
KINDS = {"virtual": "simulated", "wall": "measured"}


def manifest(root: Path = ROOT) -> dict[str, dict[str, Any]]:
    """Each published table's name, with the commands that make it. Only a checkout has any."""
    path = root / "experiments" / "published.yaml"
    return dict(yaml.safe_load(path.read_text(encoding="utf-8"))) if path.exists() else {}


def is_publishing() -> bool:
    return bool(os.environ.get(PUBLISHING))


def destination(table: Path) -> Path:
    """Where a new result for this table goes, in whichever checkout it lies."""
    folder = table.resolve().parent
    is_published = folder.name == "results" and table.stem in manifest(folder.parent)
    return table.with_suffix(RERUN) if is_published and not is_publishing() else table


def runs_folder(root: Path = ROOT) -> Path:
    """Publishing has a cache of its own, in which no run comes from uncommitted code."""
    return root / "runs" / "published" if is_publishing() else root / "runs"


def counterpart(table: Path, root: Path = ROOT) -> Path | None:
    """The published table that this one repeats."""
    name = table.name.removesuffix(RERUN).removesuffix(".csv")
    published = root / "results" / f"{name}.csv"
    is_other = published.exists() and published.resolve() != table.resolve()
    return published if is_other and name in manifest(root) else None


def compare_sweep(table: Path, axes: Iterable[str], root: Path = ROOT) -> Iterator[str]:
    """Lines on how a sweep's table differs from the published one, whatever the scale."""
    if not (published := counterpart(table, root)):
        return
    new, old = load(str(table)), load(str(published))
    keys = [key for key in dict.fromkeys([*OF_A_POINT, *axes]) if key in new and key in old]
    lines = [
        f"  {KINDS[str(clock)]}, against published {KINDS[str(its_clock)]} {line}"
        for clock, rows in new.groupby("clock")
        for its_clock, its_rows in old.groupby("clock")
        if clock == its_clock or clock not in set(old.clock[old.part.isin(rows.part)])
        for line in _differences(rows, its_rows, keys, OF_A_RESULT)
    ]
    yield from _headed(published, lines)


def compare_benchmark(table: Path, root: Path = ROOT) -> Iterator[str]:
    """The same for a benchmark, whose rows are known by their texts, their seed and their order."""
    if not (published := counterpart(table, root)):
        return
    new, old = (load(str(each)) for each in (table, published))
    numbers = [key for key in new.select_dtypes("number") if key != "seed"]
    shared = (key for key in new if key in old and key not in (*numbers, *PROVENANCE))
    texts = [key for key in shared if new[key].isin(old[key]).any()]  # others describe a machine
    for rows in new, old:
        rows["row"] = rows.groupby(texts, dropna=False).cumcount() if texts else range(len(rows))
    lines = [f"  {line}" for line in _differences(new, old, [*texts, "row"], numbers)]
    yield from _headed(published, lines)


def _headed(published: Path, lines: list[str]) -> list[str]:
    heading = f"The published {published} stays as it is. Against it:"
    return [heading, *(lines or ["  no row of this run is in it"])]


def _differences(
    new: pd.DataFrame, old: pd.DataFrame, keys: list[Any], columns: Sequence[Any]
) -> Iterator[str]:
    """A run with several rows, such as a curve's, counts by its last value."""
    for column in (each for each in columns if each in new and each in old):
        ours, theirs = (
            pd.to_numeric(rows[column], errors="coerce").groupby(_names(rows, keys)).last()
            for rows in (new, old)
        )
        changes = (ours / theirs[theirs != 0] - 1).dropna()
        if len(changes):
            count = f"{len(changes)} rows" if len(changes) > 1 else "1 row"
            yield (
                f"{column}, {count}: median {changes.median():+.1%}, "
                f"from {changes.min():+.1%} to {changes.max():+.1%}"
            )


def _names(rows: pd.DataFrame, keys: list[Any]) -> list[str]:
    """A column with a gap is read as floats, so 4.0 must be 4."""
    cells = rows[keys].to_numpy()
    return [repr([f"{c:g}" if isinstance(c, float) else str(c) for c in row]) for row in cells]
