"""Divide one data set among nodes, for experiments. The first four are the cases of Wang et al."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.integer]


def uniform(labels: Numbers, nodes: int, alpha: float, seed: int) -> Numbers:
    return np.arange(len(labels)) % nodes


def by_class(labels: Numbers, nodes: int, alpha: float, seed: int) -> Numbers:
    return labels % nodes


def mixed(labels: Numbers, nodes: int, alpha: float, seed: int) -> Numbers:
    """The lower half of the classes uniformly on the first nodes, and the rest by class."""
    first = -(-nodes // 2)
    lower = (labels < (labels.max() + 1) / 2) | (nodes == 1)
    return np.where(lower, np.arange(len(labels)) % first, first + labels % max(1, nodes - first))


def dirichlet(labels: Numbers, nodes: int, alpha: float, seed: int) -> Numbers:
    """Each class is shared out in proportions drawn from Dir(α). A small α gives it to few."""
    random, owners = np.random.default_rng(seed), np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        edges = np.cumsum(random.dirichlet(np.full(nodes, alpha))) * len(rows)
        owners[rows] = np.searchsorted(edges[:-1], np.arange(len(rows)) + 0.5)
    return owners


def shards(labels: Numbers, nodes: int, each: float, seed: int) -> Numbers:
    """Sorted by class and cut into equal pieces, of which a node draws `each` (McMahan et al.)."""
    pieces, owners = nodes * int(each), np.zeros(len(labels), np.int64)
    drawn_by = np.random.default_rng(seed).permutation(pieces) % nodes
    places = np.arange(len(labels), dtype=np.int64) * pieces // len(labels)
    owners[np.argsort(labels, kind="stable")] = drawn_by[places]
    return owners


OWNERS: dict[str, Callable[[Numbers, int, float, int], Numbers]] = {
    "uniform": uniform,
    "by_class": by_class,
    "mixed": mixed,
    "dirichlet": dirichlet,
    "shards": shards,
    "by_group": by_class,  # which is then given the groups in place of the classes
}
# Under `full` every node has every row, and under `own` whatever its own data.path holds.
PARTITIONS = (*OWNERS, "full", "own")


def divide(labels: Numbers, nodes: int, name: str, parameter: float, seed: int) -> list[Numbers]:
    """Each node's rows. `parameter` is Dirichlet's α, or the shards of a node."""
    if name == "full":
        return [np.arange(len(labels))] * nodes
    owners = OWNERS[name](labels, nodes, parameter, seed)
    return [np.flatnonzero(owners == node) for node in range(nodes)]


def divide_alike(labels: Numbers, parts: list[Numbers], test_labels: Numbers) -> list[Numbers]:
    """Each node's test rows: of each class, the same share as it has of the training rows."""
    owners = np.arange(len(test_labels)) % len(parts)  # for a class that nobody trains on
    counts = np.array([np.bincount(labels[rows], minlength=labels.max() + 1) for rows in parts])
    for label in np.unique(labels):
        rows = np.flatnonzero(test_labels == label)
        edges = np.cumsum(counts[:, label]) / counts[:, label].sum() * len(rows)
        owners[rows] = np.searchsorted(edges[:-1], np.arange(len(rows)) + 0.5)
    return [np.flatnonzero(owners == node) for node in range(len(parts))]
