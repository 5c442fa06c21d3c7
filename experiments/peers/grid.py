"""The tables that tuning writes: every trial, and each peer's best recipe for each task.

Tuning reads them back to go on, so they are written here and not by `benchmark.publish`. As with
any published table, only experiments/publish.py replaces one. Other tuning goes on in a copy beside
it, which the races then read.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eddl.record.files import write_atomically
from eddl.sweep.provenance import PROVENANCE, provenance
from eddl.sweep.published import destination
from peers.tasks import TASKS
from peers.trial import Recipe

RESULTS = Path(__file__).parents[2] / "results"
TRIALS, WINNERS = RESULTS / "peers_tuning.csv", RESULTS / "peers_tuning_best.csv"
origin = cache(provenance)  # of the code that this process has loaded


class Tried(NamedTuple):
    """How a trial ended."""

    steps: int  # of each worker, to the target or to where the trial was given up
    reached: bool


class Winner(NamedTuple):
    """A peer's best recipe so far."""

    recipe: Recipe
    steps: int
    predicted_seconds: float
    trials: int  # of its method on this task
    settled: bool  # no neighbouring recipe is left to try


Key = tuple[str, str, Recipe]  # a task, a method and a recipe
Trials = dict[Key, Tried]
Winners = dict[tuple[str, str], Winner]  # by task and peer


def read_trials() -> Trials:
    return {
        (row["task"], row["method"], recipe): Tried(int(row["steps"]), row["reached"] == "True")
        for row, recipe in _read(TRIALS)
    }


def record_trial(key: Key, tried: Tried) -> None:
    """It gets the present provenance, and every other trial keeps its own."""
    rows = ((*each, *ended) for each, ended in (read_trials() | {key: tried}).items())
    others = [row for row, recipe in _read(TRIALS) if (row["task"], row["method"], recipe) != key]
    _write(TRIALS, "method", Tried._fields, rows, earlier=others)


def earlier_trials() -> list[Key]:
    """Those that another commit made, the oldest first."""
    dated = sorted(_read(TRIALS), key=lambda each: each[0].get("date", ""))
    return [
        (row["task"], row["method"], recipe)
        for row, recipe in dated
        if row.get("commit") != origin()["commit"]
    ]


def read_winners() -> Winners:
    return {
        (row["task"], row["peer"]): Winner(
            recipe,
            int(row["steps"]),
            float(row["predicted_seconds"]),
            int(row["trials"]),
            row["settled"] == "True",
        )
        for row, recipe in _read(WINNERS)
    }


def write_winners(winners: Winners) -> None:
    rows = ((*key, *winner) for key, winner in winners.items())
    _write(WINNERS, "peer", Winner._fields[1:], rows)


def _rows(path: Path) -> list[dict[str, str]]:
    newest = destination(path) if destination(path).exists() else path
    return list(csv.DictReader(newest.read_text().splitlines() if newest.exists() else []))


def _read(path: Path) -> Iterator[tuple[dict[str, str], Recipe]]:
    """Rows of a task that has changed since are left out."""
    usual = asdict(Recipe())
    for row in _rows(path):
        if row["task"] in TASKS and row["version"] == TASKS[row["task"]].version:
            yield row, Recipe(**{key: type(usual[key])(row[key]) for key in usual if key in row})


def _write(
    path: Path,
    kind: str,
    figures: Sequence[str],
    rows: Iterable[Sequence[Any]],
    earlier: Sequence[dict[str, str]] = (),
) -> None:
    """Each row is a task, a method or a peer, a recipe, and the figures."""
    lines = sorted(
        (task, name, *astuple(recipe), *rest, TASKS[task].version)
        for task, name, recipe, *rest in rows
    )
    header = ("task", kind, *asdict(Recipe()), *figures, "version")
    origins = {
        tuple(row.get(key) for key in header): [row.get(key, "") for key in PROVENANCE]
        for row in earlier
    }
    present, text = list(origin().values()), io.StringIO()
    stamped = ([*line, *origins.get(tuple(map(str, line)), present)] for line in lines)
    csv.writer(text, lineterminator="\n").writerows([[*header, *PROVENANCE], *stamped])
    write_atomically(destination(path), text.getvalue().encode())
