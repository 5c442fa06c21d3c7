"""Aggregated data points: means of like entries of one class (Han et al., section 3.2)."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil, log2, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eddl.data import Entries, Schema
from eddl.data.dataset import strata_of
from eddl.nn import Model, Vector
from eddl.nn.losses import loss_of

DIMENSIONS = 10
ITERATIONS = 20
SVD_ROWS = 1000  # a sample of this many gives the main directions well enough
ROWS_AT_ONCE = 256
LARGEST_CLUSTERING = 4000  # rows. A larger class is cut up, since the cost grows as its square.

Matrix = NDArray[np.float32]
Rows = NDArray[np.intp]
Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Points:
    """Aggregated points, each of which stands for a few similar entries."""

    inputs: Matrix  # scaled, as a model takes them
    labels: NDArray[np.int32]
    owners: Rows  # for each entry, the point that stands for it
    targets: NDArray[Any] | None = None  # in regression their mean, and `labels` are their bins

    def losses(self, model: Model, weights: Vector) -> Vector:
        if self.targets is not None:
            pairs = zip(
                model.scores(weights, self.inputs)[:, None], self.targets[:, None], strict=True
            )
            return np.array([loss_of(model, *pair) for pair in pairs], np.float32)
        truth = model.probabilities(weights, self.inputs)[np.arange(len(self.labels)), self.labels]
        return np.asarray(-np.log(np.maximum(truth, np.finfo(np.float32).tiny)))

    def most_useful(self, losses: Vector, count: int, by_class: bool = False) -> Rows:
        """The entries behind the points of the highest loss (Algorithm 2).

        Where classes overlap, these are mostly entries that the model gets wrong. An epoch on
        them alone pushes the boundaries between classes too far, so the accuracy swings.
        """
        return self._highest(losses[self.owners], count, by_class)

    def drawn(self, losses: Vector, count: int, by_class: bool, random: Random) -> Rows:
        """Entries drawn without replacement, each with a chance in proportion to its point's loss.

        Of exponential waits at those rates, it takes the shortest.
        """
        rates = np.maximum(losses[self.owners], np.finfo(np.float32).tiny)
        return self._highest(rates / random.exponential(size=len(rates)), count, by_class)

    def _highest(self, keys: NDArray[np.floating], count: int, by_class: bool) -> Rows:
        """The entries of the highest keys. `by_class` takes the same share of each class."""
        ranked = np.lexsort((self.owners, -keys))
        labels, places = self.labels[self.owners[ranked]] * by_class, np.zeros(len(ranked))
        for label in np.unique(labels):
            own = labels == label
            places[own] = (np.arange(own.sum()) + 0.5) / own.sum()
        return ranked[np.argsort(places, kind="stable")[:count]]


class Samples(NamedTuple):
    """Entries as flat scaled rows, of which only a few exist at a time."""

    schema: Schema
    entries: Entries

    def take(self, rows: Rows) -> Matrix:
        return self.schema.inputs(self.entries, rows).reshape(len(rows), -1)

    def blocks(self) -> Iterator[Matrix]:
        rows = np.arange(len(self.entries))
        return (self.take(rows[first : first + ROWS_AT_ONCE]) for first in rows[::ROWS_AT_ONCE])

    def projected(self, basis: Matrix) -> Matrix:
        return np.concatenate([block @ basis.T for block in self.blocks()])


def svd(table: Samples, ratio: float, random: Random) -> Matrix:
    from scipy.sparse.linalg import svds

    sample = table.take(random.permutation(len(table.entries))[:SVD_ROWS])
    sample -= sample.mean(axis=0)
    if min(sample.shape) <= DIMENSIONS + 1 or not sample.any():
        return table.projected(np.linalg.svd(sample, full_matrices=False).Vh[:DIMENSIONS])
    return table.projected(svds(sample, DIMENSIONS, rng=random)[2])


def incremental_svd(table: Samples, ratio: float, random: Random) -> Matrix:
    """The directions so far are stacked on a few more rows, and decomposed again (Brand, 2002)."""
    width = prod(table.schema.shape)
    dimensions = max(2, ceil(log2(0.1 * width / ratio)))
    rows = random.permutation(len(table.entries))[:SVD_ROWS]
    mean, sketch = table.take(rows).mean(axis=0), np.zeros((0, width), np.float32)
    for part in np.array_split(rows, min(ITERATIONS, len(rows))):
        _, lengths, basis = np.linalg.svd(np.vstack([sketch, table.take(part) - mean]), False)
        sketch = (lengths[:, None] * basis)[:DIMENSIONS]
    return table.projected(basis[:dimensions])


def fingerprints(table: Samples, ratio: float, random: Random) -> Matrix:
    """Feature hashing: each feature is added to one of a few sums, with a random sign."""
    width = prod(table.schema.shape)
    basis = np.zeros((DIMENSIONS, width), np.float32)
    basis[random.integers(DIMENSIONS, size=width), np.arange(width)] = random.choice([-1, 1], width)
    return table.projected(basis)


def kmeans(reduced: Matrix, groups: int, random: Random) -> Rows:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which do no harm
        return np.asarray(kmeans2(reduced, groups, ITERATIONS, minit="points", rng=random)[1])


def lsh(reduced: Matrix, groups: int, random: Random) -> Rows:
    """Each bit is a random hyperplane through a bucket's median, so that buckets fill evenly."""
    buckets, pending = np.zeros(len(reduced), np.intp), [(np.arange(len(reduced)), 0, groups)]
    while pending:
        rows, first, count = pending.pop()
        if count == 1:
            buckets[rows] = first
            continue
        rows = rows[np.argsort(reduced[rows] @ random.standard_normal(reduced.shape[1]))]
        half = count // 2
        cut = len(rows) * half // count
        pending += [(rows[:cut], first, half), (rows[cut:], first + half, count - half)]
    return buckets


class Pipeline(NamedTuple):
    """A way to make points: reduce the entries' dimension, then divide them."""

    reduce: Callable[[Samples, float, Random], Matrix]
    divide: Callable[[Matrix, int, Random], Rows]


PIPELINES = {
    "svd_kmeans": Pipeline(svd, kmeans),
    "isvd_lsh": Pipeline(incremental_svd, lsh),
    "hash_kmeans": Pipeline(fingerprints, kmeans),
}


def divided(
    reduced: Matrix, labels: NDArray[np.int32], name: str, ratio: float, random: Random
) -> Rows:
    owners, taken = np.zeros(len(labels), np.intp), 0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(reduced[rows, -1], kind="stable")]
        for part in np.array_split(rows, ceil(len(rows) / LARGEST_CLUSTERING)):
            groups = max(1, round(len(part) / ratio))
            owners[part] = taken + PIPELINES[name].divide(reduced[part], groups, random)
            taken += groups
    return np.unique(owners, return_inverse=True)[1]


def averaged(table: Samples, owners: Rows) -> Points:
    order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
    members = np.split(order, np.cumsum(sizes)[:-1])
    means = np.array([table.take(rows).mean(axis=0) for rows in members])
    labels, targets = strata_of(table.entries.labels)[[rows[0] for rows in members]], None
    if table.schema.is_regression:
        targets = np.array([table.schema.batch(table.entries, rows)[1].mean(0) for rows in members])
    return Points(means.reshape(-1, *table.schema.shape), labels, owners, targets)


def build_points(table: Samples, name: str, ratio: float, random: Random) -> Points:
    reduced = PIPELINES[name].reduce(table, ratio, random)
    return averaged(table, divided(reduced, strata_of(table.entries.labels), name, ratio, random))
