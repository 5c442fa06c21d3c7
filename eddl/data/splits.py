"""Seeded, stratified splits into training and test entries. They use up the entries given.

A class with one row goes to training. A regression is stratified by tenths of its label.
"""

import numpy as np

from eddl.data.dataset import Entries, strata_of
from eddl.data.partition import Numbers
from eddl.errors import require

_GOLDEN = (5**0.5 - 1) / 2


def stratified(entries: Entries, test_fraction: float, seed: int) -> tuple[Entries, Entries]:
    return entries.split(*stratified_rows(entries.labels, test_fraction, seed))


def stratified_rows(labels: Numbers, test_fraction: float, seed: int) -> tuple[Numbers, Numbers]:
    """Shuffle, and hold out a fraction of each class. A class is in both parts if it can be."""
    labels = strata_of(labels)
    rows, sizes = len(labels), np.bincount(labels)
    quotas = np.minimum(np.maximum(np.round(test_fraction * sizes), 1), sizes - 1).clip(0)
    require(
        quotas.any() and rows * min(test_fraction, 1 - test_fraction) >= 1,
        f"{rows:,} rows in {np.count_nonzero(sizes)} classes are too few to split with "
        f"data.test_fraction={test_fraction}. Add rows, or move the fraction towards 0.5.",
    )
    order = np.random.default_rng(seed).permutation(rows)
    labels = labels[order]
    held_out = np.zeros(rows, bool)
    for label, quota in enumerate(quotas.astype(int)):
        held_out[np.flatnonzero(labels == label)[:quota]] = True
    return order[~held_out], order[held_out]


def lasting(entries: Entries, test_fraction: float, seed: int) -> tuple[Entries, Entries]:
    """Hold out a fraction of each class, such that an entry stays in its part as more are added.

    So a model that starts from an earlier one is never tested on what that one trained on.
    """
    held_out = np.zeros(len(entries), bool)
    phase = np.random.default_rng(seed).random()
    labels = np.zeros(len(entries)) if entries.labels.dtype.kind == "f" else entries.labels
    for label in np.unique(labels):
        later = np.flatnonzero(labels == label)[1:]
        # Multiples of the golden ratio spread evenly, and repeat no pattern in the rows.
        held_out[later] = (phase + _GOLDEN * np.arange(len(later))) % 1 < test_fraction
    require(held_out.any(), f"{len(entries):,} entries are too few to split. Add more.")
    return entries.split(np.flatnonzero(~held_out), np.flatnonzero(held_out))
