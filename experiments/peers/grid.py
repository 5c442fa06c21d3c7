"""The recipes that tuning has tried, and the best of them for a cluster."""

import csv
from collections.abc import Collection
from dataclasses import asdict
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

from eddl.nn.models import PERNET_HIDDEN
from peers.trial import Cluster, Recipe

GRID = Path(__file__).parents[2] / "results" / "peers_tuning.csv"

LAYERS = list(pairwise([784, *PERNET_HIDDEN, 10]))
MODEL_BYTES = 4 * sum((inputs + 1) * outputs for inputs, outputs in LAYERS)
# Rough costs on two cores. They only rank recipes: every published time is a measured one.
CORES, STEP_SECONDS, POWERSGD_SECONDS = 2, 0.011, 0.05


class Tried(NamedTuple):
    steps: int  # of each worker, to the target or to where the trial was given up
    reached: bool
    version: str = ""  # of the code and the data


Grid = dict[tuple[str, Recipe], Tried]


def estimate_seconds(peer: str, recipe: Recipe, steps: int, cluster: Cluster) -> float:
    if peer == "torch":
        return steps * STEP_SECONDS
    workers = cluster.workers
    pace = max(map(cluster.step_ms_of, range(workers))) / 1000
    seconds = steps * max(pace, STEP_SECONDS * workers / CORES)
    byte_seconds = 8e-6 / (cluster.mbps or inf)
    if peer == "fedavg":  # the server sends, then receives
        return seconds + steps / recipe.local_steps * 2 * workers * MODEL_BYTES * byte_seconds
    sent = steps * MODEL_BYTES
    if peer == "powersgd":
        factors = 4 * sum(recipe.rank * (inputs + outputs) + outputs for inputs, outputs in LAYERS)
        sent = recipe.plain_steps * MODEL_BYTES + (steps - recipe.plain_steps) * factors
        seconds += steps * POWERSGD_SECONDS
    ring = 2 * (workers - 1) / workers * (2 if cluster.duplex == "half" else 1)
    return seconds + sent * ring * byte_seconds


def ranked(grid: Grid, peer: str, cluster: Cluster) -> list[Recipe]:
    """The recipes that reached the target, the fastest first."""
    tuned = "ddp" if peer == "ddp_fp16" else peer  # rounding hardly changes the steps
    seconds = {
        recipe: estimate_seconds(tuned, recipe, tried.steps, cluster)
        for (name, recipe), tried in grid.items()
        if name == tuned and tried.reached
    }
    return sorted(seconds, key=seconds.__getitem__)


def read_grid(path: Path = GRID) -> Grid:
    grid: Grid = {}
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        recipe = Recipe(**{key: type(usual)(row[key]) for key, usual in asdict(Recipe()).items()})
        grid[row["peer"], recipe] = Tried(
            int(row["steps"]), row["reached"] == "True", row.get("version", "")
        )
    return grid


def without_outdated(grid: Grid, peers: Collection[str], version: str) -> Grid:
    """Less these peers' trials with other code or data."""
    return {
        (peer, recipe): tried
        for (peer, recipe), tried in grid.items()
        if peer not in peers or tried.version == version
    }


def write_grid(grid: Grid, path: Path = GRID) -> None:
    rows = sorted(
        (peer, *asdict(recipe).values(), *tried) for (peer, recipe), tried in grid.items()
    )
    header = ("peer", *asdict(Recipe()), *Tried._fields)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
