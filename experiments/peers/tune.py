"""Tune the peers on their one-process twins, by steps to the target on seed 0.

    cd experiments; python -m peers.tune MNIST_FOLDER [PEER ...]

Writes results/peers_tuning.csv after each trial, and resumes from it while the code and the data
stay the same. It measures no time, so the cores need not be idle. From each start it moves one
setting a rung at a time while that helps, so a chosen recipe has been compared with its neighbours
on both sides.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from eddl.data import Dataset, DataSettings
from eddl.data.load import load_dataset
from eddl.nn import Model, Vector
from peers.grid import (
    Grid,
    Tried,
    estimate_seconds,
    ranked,
    read_grid,
    without_outdated,
    write_grid,
)
from peers.learner import eddl_model, prepare_process
from peers.run import version
from peers.trial import Cluster, Recipe, Trial
from peers.twins import snapshots

RATES = [float(f"{digit}e{power}") for power in range(-4, 1) for digit in (1, 2, 4)]
LADDERS: dict[str, list[Any]] = {
    "lr": RATES,
    "rank": [1, 2, 4, 8, 16, 32, 64],
    "local_steps": [4, 8, 15, 30, 60, 120, 240, 480],
    "warmup_steps": [0, 10, 30, 90, 270, 810],
    "momentum": [0.5, 0.8, 0.9],
    "averaging": [0.0, 0.1, 0.2],
    "plain_steps": [2, 6, 18, 54],  # PyTorch allows no fewer than 2
}
STARTS = {
    "powersgd": [Recipe("adam", 0.004, 10, 4, 2), Recipe("sgd", 0.1, 30, 4, 2)],
    "fedavg": [Recipe("sgd", 0.1, 30, local_steps=60), Recipe("adam", 0.002, 10, local_steps=60)],
    "ddp": [Recipe("adam", 0.004, 10), Recipe("sgd", 0.2, 30)],
    "torch": [Recipe("adam", 0.001, 0), Recipe("sgd", 0.04, 0)],
}
HEADLINE = Cluster(mbps=100)
# Rank and local steps trade compute for traffic, so their best values depend on the cluster.
OTHER_CLUSTERS = {
    "powersgd": [Cluster(mbps=10), Cluster(mbps=100, duplex="half", step_ms=250)],
    "fedavg": [Cluster(mbps=100, duplex="half", step_ms=250)],
}
MOST_EPOCHS = 16
ROWS_AT_ONCE = 500


def reaches(network: Model, weights: Vector, dataset: Dataset, target: float) -> bool:
    """Scoring ends at the first error too many, which saves most of it."""
    test, errors = dataset.test, 0
    for rows in np.array_split(np.arange(len(test)), max(1, len(test) // ROWS_AT_ONCE)):
        scores = network.scores(weights, dataset.schema.inputs(test, rows))
        errors += int((scores.argmax(axis=1) != test.labels[rows]).sum())
        if (len(test) - errors) / len(test) < target:
            return False
    return True


def neighbours(recipe: Recipe, keys: list[str]) -> Iterator[Recipe]:
    for key in keys:
        ladder, value = LADDERS[key], getattr(recipe, key)
        if value in ladder:  # otherwise this peer has no such setting
            at = ladder.index(value)
            for rung in ladder[at + 1 : at + 2] + ladder[max(0, at - 1) : at]:
                yield replace(recipe, **{key: rung})


class Tuner:
    def __init__(self, peer: str, dataset: Dataset, grid: Grid, cluster: Cluster) -> None:
        self._peer, self._dataset, self._grid, self._cluster = peer, dataset, grid, cluster
        self._version = version(dataset)

    def climb(self, recipe: Recipe, keys: list[str]) -> float:
        """The estimated seconds of the best recipe that it finds."""
        best = self._seconds(recipe, inf)
        while True:
            for candidate in neighbours(recipe, keys):
                if (seconds := self._seconds(candidate, best)) < best:
                    recipe, best = candidate, seconds
                    break
            else:
                return best

    def _seconds(self, recipe: Recipe, to_beat: float) -> float:
        """A trial is given up once it cannot win."""
        peer, cluster = self._peer, self._cluster
        trial = Trial(peer, {}, recipe, Cluster(1 if peer == "torch" else cluster.workers))
        most = MOST_EPOCHS * len(self._dataset.train) // trial.samples(1)
        rounds = range(0, most, recipe.local_steps)
        limit = max(
            (steps for steps in rounds if estimate_seconds(peer, recipe, steps, cluster) < to_beat),
            default=0,
        )
        tried = self._grid.get((peer, recipe), Tried(0, False))
        if not tried.reached and tried.steps < limit:
            tried = self._try(replace(trial, limit_steps=limit))._replace(version=self._version)
            self._grid[peer, recipe] = tried
            # Other peers may be tuned meanwhile.
            stored = without_outdated(read_grid(), [peer], self._version)
            write_grid(stored | {(peer, recipe): tried})
            print(peer, recipe, tried, flush=True)
        return estimate_seconds(peer, recipe, tried.steps, cluster) if tried.reached else inf

    def _try(self, trial: Trial) -> Tried:
        network = eddl_model(trial, self._dataset)
        for steps, weights in snapshots(trial, self._dataset):
            if not np.isfinite(weights).all():
                break
            if reaches(network, weights, self._dataset, trial.target_accuracy):
                return Tried(steps, True)
        return Tried(trial.limit_steps, False)


def main(mnist: str, *peers: str) -> None:
    dataset, peers = load_dataset(DataSettings("mnist", mnist)), peers or tuple(STARTS)
    grid = without_outdated(read_grid(), peers, version(dataset))
    # Learning rates come first, so that a tuning cut short has served every peer.
    for peer in peers:
        for start in STARTS[peer]:
            Tuner(peer, dataset, grid, HEADLINE).climb(start, ["lr"])
    searches = [(peer, HEADLINE) for peer in peers]
    searches += [(peer, cluster) for peer in peers for cluster in OTHER_CLUSTERS.get(peer, [])]
    for peer, cluster in searches:
        for best in ranked(grid, peer, cluster)[:1]:
            Tuner(peer, dataset, grid, cluster).climb(best, list(LADDERS))


if __name__ == "__main__":
    prepare_process()
    with threadpool_limits(1), np.errstate(all="ignore"):
        main(*sys.argv[1:])
