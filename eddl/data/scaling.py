"""Learn from the training split how to scale features."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from eddl.data.entries import Entries
from eddl.data.schema import Schema

_LIMIT = 3.0  # six standard deviations: one outlier must not throw the weights off


class Moments(NamedTuple):
    """Of one column."""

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
