"""Signs that a model of a table would mislead: a leak, a clock, or the wrong label or task."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.dataset import strata_of
from eddl.data.schema import Schema
from eddl.data.source import Source
from eddl.data.table.names import value_of
from eddl.errors import listed

_SAMPLE_CELLS = 1_000_000
_LEAST_ROWS = 20  # so that chance does not do it
_LEAST_SHARE = 0.1  # of the rows, for a class that a column may give away
_QUANTILES = 0.01, 0.25, 0.75, 0.99
_LEAK_GAP = 10  # times the class's interquartile range. An honest measurement comes nowhere near.
_MOST_CLASSES = 20  # in a column of whole numbers that looks like a label
_MOST_RIVALS = 8  # or else the features simply look like the label
_WILD = 10  # times the squared deviations of all other labels together
_ONE_WAY = 0.95  # the share of a clock's steps


def with_doubts(source: Source) -> Source:
    schema, entries = source.schema, source.entries
    warnings, notes = (
        [*source.warnings, *_quantity(schema, entries.labels), *_outlier(schema, entries.labels)],
        list[str](),
    )
    if schema.feature_names:
        step = -(-entries.features.size // _SAMPLE_CELLS)
        rows = np.sort(np.random.default_rng(0).permutation(len(entries))[::step])
        features, labels = entries.features[rows], entries.labels[rows]
        notes += _leaks(schema, features, labels) if schema.classes else []
        warnings += _clocks(schema, features, strata_of(labels))
        warnings += _rivals(schema, features) if source.label_is_guessed else []
    return replace(source, notes=(*notes, *source.notes), warnings=tuple(warnings))


def _leaks(schema: Schema, features: NDArray[Any], labels: NDArray[np.int32]) -> Iterator[str]:
    """Columns on which a large class lies far from the rest, but for 1% of each."""
    leaks = np.zeros(features.shape[1], bool)
    for label, count in enumerate(np.bincount(labels)):
        if min(count, len(labels) - count) >= max(_LEAST_ROWS, _LEAST_SHARE * len(labels)):
            (low, first, third, high), (others_low, *_, others_high) = (
                np.quantile(features[side], _QUANTILES, 0, method="nearest").astype(float)
                for side in (labels == label, labels != label)
            )
            leaks |= np.maximum(low - others_high, others_low - high) > _LEAK_GAP * (third - first)
    names = list(dict.fromkeys(schema.origins[place][0] for place in np.flatnonzero(leaks)))
    if names and len(schema.columns) > 1:
        yield (
            f"These columns may give the label away, as each alone tells a class from the rest: "
            f"{listed(names)}. If they are known only once the label is, set "
            f"data.drop={','.join(names[:8])}."
        )


def _clocks(schema: Schema, features: NDArray[Any], labels: NDArray[np.int32]) -> Iterator[str]:
    """Where labels come in runs, a column that tells a row's place tells its label too."""
    chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()  # of a change between two rows
    if np.count_nonzero(np.diff(labels)) > chance * len(labels) / 2:
        return
    rises, falls = (
        (compare(features[1:], features[:-1])).sum(axis=0) for compare in (np.greater, np.less)
    )
    is_clock = np.maximum(rises, falls) > np.maximum(_LEAST_ROWS, _ONE_WAY * (rises + falls))
    if names := [schema.feature_names[place] for place in np.flatnonzero(is_clock)]:
        yield (
            f"The column {listed(names)} keeps rising or falling, as a clock does, and the labels "
            "come in runs. A model can learn when each occurred, which says nothing of new rows. "
            f"Unless the file is just sorted by it, set data.drop={','.join(names[:8])}."
        )


def _rivals(schema: Schema, features: NDArray[Any]) -> Iterator[str]:
    """Columns that are as likely to be the label as the last one, which was taken for it."""
    if schema.is_regression or schema.label == "y":
        return
    are_whole = (features == np.round(features)).all(axis=0)
    codes = [
        column
        for place, (column, value) in enumerate(schema.origins)
        if value is None
        and are_whole[place]
        and 1 < len(np.unique(features[:, place])) <= _MOST_CLASSES
    ]
    is_numbered = all(value_of(name) is not None for name in schema.classes)
    alike = codes if is_numbered else list(schema.categorical)
    rivals = list(schema.categorical) if is_numbered else []
    rivals += alike if len(alike) <= min(_MOST_RIVALS, len(schema.columns) - 1) else []
    if rivals:
        yield (
            f"The label is '{schema.label}' only because that is the last column, and "
            f"{listed(rivals)} could be it too. Name the label with data.label=COLUMN."
        )


def _quantity(schema: Schema, labels: NDArray[Any]) -> Iterator[str]:
    """Classes are of like sizes, while a quantity thins out towards its ends."""
    if len(schema.classes) <= _MOST_CLASSES or None in map(value_of, schema.classes):
        return
    counts = np.bincount(labels)
    if counts.min() < min(counts.max() / 3, _LEAST_ROWS):
        yield (
            f"The label '{schema.label}' has {len(counts):,} different numbers, and each is taken "
            "for a class. If it is a quantity, set data.task=regression."
        )


def _outlier(schema: Schema, labels: NDArray[Any]) -> Iterator[str]:
    """The squared error lets one wild label outweigh all the others."""
    if not schema.is_regression or len(labels) < _LEAST_ROWS:
        return
    squares = (labels - np.median(labels)) ** 2
    wild = labels == labels[squares.argmax()]
    if wild.mean() < _LEAST_SHARE and squares[wild].sum() > _WILD * squares[~wild].sum() > 0:
        yield (
            f"The label '{schema.label}' is {labels[wild][0]:g} in entry {wild.argmax() + 1:,}, so "
            "far from the rest that it decides the model. If that is a fault, empty the cell."
        )
