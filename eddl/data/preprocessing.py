"""Prepare entries for training: seeded, stratified splits, and the scaling of features."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from eddl.data.dataset import Entries, Schema
from eddl.data.partition import Numbers
from eddl.errors import require

_GOLDEN = (5**0.5 - 1) / 2

_LIMIT = 3.0  # six standard deviations: one outlier must not throw the weights off


def stratified(entries: Entries, test_fraction: float, seed: int) -> tuple[Entries, Entries]:
    train, test = stratified_rows(entries.labels, test_fraction, seed)
    return entries.take(train), entries.take(test)


def stratified_rows(labels: Numbers, test_fraction: float, seed: int) -> tuple[Numbers, Numbers]:
    """Shuffle, and hold out a fraction of each class. A class is in both parts if it can be."""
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
    for label in np.unique(entries.labels):
        later = np.flatnonzero(entries.labels == label)[1:]
        # Multiples of the golden ratio spread evenly, and repeat no pattern in the rows.
        held_out[later] = (phase + _GOLDEN * np.arange(len(later))) % 1 < test_fraction
    require(held_out.any(), f"{len(entries):,} entries are too few to split. Add more.")
    return entries.take(np.flatnonzero(~held_out)), entries.take(np.flatnonzero(held_out))


class Moments(NamedTuple):
    """The statistics of one column that its scaling needs."""

    rows: int
    mean: float
    deviation: float
    is_flag: bool

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        rows, first = sum(part.rows for part in parts), parts[0].mean
        mean = first + sum(part.rows * (part.mean - first) for part in parts) / rows
        squares = sum(part.rows * hypot(part.deviation, part.mean - mean) ** 2 for part in parts)
        return cls(rows, mean, sqrt(squares / rows), all(part.is_flag for part in parts))


def moments_of(train: Entries) -> list[Moments]:
    moments = []
    for stored in train.features.T:
        column = stored.astype(np.float64)
        deviation = float(column.std()) if np.ptp(column) else 0.0
        is_flag = bool(((column == 0) | (column == 1)).all())
        moments.append(Moments(len(column), float(column.mean()), deviation, is_flag))
    return moments


def with_scaling(schema: Schema, train: Entries) -> Schema:
    """Divide pixels by 255, keep 0/1 columns, and bring other columns to a like spread."""
    features = train.features
    flags = schema.feature_names and features.dtype == np.uint8 and features.max() <= 1
    return scaled_by(schema, moments_of(train) if schema.feature_names and not flags else [])


def scaled_by(schema: Schema, columns: Sequence[Moments]) -> Schema:
    if not schema.feature_names:
        return replace(schema, scale=(255.0,))
    if all(column.is_flag for column in columns):
        return schema
    offset = tuple(0.0 if column.is_flag else column.mean for column in columns)
    # Two deviations give the spread of an even 0/1 column, so one learning rate suits both.
    spreads = (0.0 if each.is_flag else float(np.float32(2 * each.deviation)) for each in columns)
    scale = tuple(spread or 1.0 for spread in spreads)
    return replace(schema, offset=offset, scale=scale, limit=_LIMIT)
