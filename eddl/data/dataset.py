"""A data set: its entries, and both splits together."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eddl.data.schema import Rows, Schema

# What `data.loader` names. docs/data.md lists what it may return.
DataLoader = Callable[..., Any]

STRATA = 10  # into which the labels of a regression are binned, where classes are called for
_TOLERATED_ROUNDING = 1e-3  # of a column's spread
_SAMPLE_ROWS = 200
_BLOCK_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Entries:
    """Unscaled features and their labels. `Schema.batch` turns them into what a model takes."""

    features: NDArray[Any]  # (rows, *shape), C-contiguous, of the type that `compact` chose
    labels: NDArray[Any]  # int32 indexes into the schema's classes, or in regression float64

    is_lazy = False  # `features` is empty, and only `read` gives them

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        """A copy of all their rows, in order."""
        features = np.concatenate([part.features for part in parts])
        return cls(features, np.concatenate([part.labels for part in parts]))

    def none(self) -> "Entries":
        return self.take(np.zeros(0, np.intp))

    def take(self, indexes: NDArray[np.integer[Any]]) -> "Entries":
        """A copy of these rows."""
        return Entries(self.features[indexes], self.labels[indexes])

    def split(
        self, first: NDArray[np.integer[Any]], second: NDArray[np.integer[Any]]
    ) -> tuple["Entries", "Entries"]:
        """All rows in two parts, which take over the features' memory and reorder it."""
        order, cut = np.concatenate([first, second]), len(first)
        features, labels = np.require(self.features, requirements=["C", "W"]), self.labels[order]
        columns = features.reshape(len(order), -1)
        for strip in blocks_of(columns, axis=1):
            strip[:] = strip[order]
        return Entries(features[:cut], labels[:cut]), Entries(features[cut:], labels[cut:])

    def read(self, indexes: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.features.take(indexes, axis=0), self.labels.take(indexes, axis=0)

    def as_type(self, kind: DTypeLike) -> "Entries":
        return Entries(np.asarray(self.features, kind), self.labels)

    def relabelled(self, places: Sequence[int] | NDArray[np.integer[Any]]) -> "Entries":
        """With class i as class `places[i]`."""
        return replace(self, labels=np.asarray(places, np.int32)[self.labels])


def blocks_of(values: NDArray[Any], axis: int = 0) -> list[NDArray[Any]]:
    """Views so small that a copy of one takes little memory."""
    return np.array_split(values, 1 + values.size // _BLOCK_VALUES, axis)


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """Store finite values as uint8 if that loses nothing, else as float32.

    A table takes float64 where float32 would blur a column, as it does Unix times. Values that
    have the right type already are not copied.
    """
    with np.errstate(invalid="ignore"):
        if all(np.array_equal(block.astype(np.uint8), block) for block in blocks_of(values)):
            return np.ascontiguousarray(values, np.uint8)
    kind = np.float64 if values.ndim == 2 and _is_blurred(values) else np.float32
    stored = np.require(values, kind, ["C", "W"])
    stored += 0  # turns -0.0 into 0.0, so that equal rows have equal bytes
    return stored


def _is_blurred(table: NDArray[Any]) -> bool:
    sample = table[:_SAMPLE_ROWS].astype(np.float64)
    spread = np.ptp(np.quantile(sample, [0.25, 0.75], axis=0), axis=0)
    rounding = np.abs(sample - sample.astype(np.float32))
    return bool((rounding > _TOLERATED_ROUNDING * np.where(spread, spread, 1)).any())


def strata_of(labels: NDArray[Any], like: NDArray[Any] | None = None) -> NDArray[np.int32]:
    """The classes, or in regression which tenth of the labels `like` each lies in."""
    if labels.dtype.kind != "f":
        return labels
    like = labels if like is None else like
    count = min(STRATA, max(1, len(like) // STRATA))
    edges = np.unique(np.quantile(like, np.arange(1, count) / count))
    return np.searchsorted(edges, labels).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training and a test split of the same type, with notes on what was dropped or filled in."""

    name: str
    synthetic: bool
    schema: Schema
    train: Entries
    test: Entries
    notes: tuple[str, ...] = ()
    strata: NDArray[np.int32] | None = None  # what divides the training rows, if not their classes
    strata_names: tuple[str, ...] = ()
    holdings: Mapping[int, NDArray[np.int64]] | None = None  # if nodes keep it: their rows by class
    pooled: bool = False  # the splits are empty, since each node has a file of its own
    test_holdings: Mapping[int, NDArray[np.int64]] = field(default_factory=dict)  # if pooled
    test_parts: Mapping[int, NDArray[np.integer]] | None = None  # or else each node's test rows
    groups: tuple[NDArray[np.integer], ...] = ()  # by `data.groups`, of both splits' rows
    warnings: tuple[str, ...] = ()  # reasons not to trust a result on it
    vocabulary: int = 0  # if the features could be tokens, one more than the largest

    @property
    def test_rows(self) -> int:
        return len(self.test) + sum(int(counts.sum()) for counts in self.test_holdings.values())

    @property
    def class_shares(self) -> list[float]:
        """Of all training rows, wherever they are."""
        if not self.schema.has_one_class_a_row:
            return []
        own = np.bincount(self.train.labels, minlength=len(self.schema.classes))
        counts = sum(self.holdings.values(), own) if self.holdings and self.pooled else own
        return [float(count / counts.sum()) for count in counts]

    @property
    def rows(self) -> int:
        """That an epoch trains."""
        held = sum(int(counts.sum()) for counts in (self.holdings or {}).values())
        return held or len(self.train)

    def as_tokens(self) -> "Dataset":
        """With features that reach a model as the whole numbers that they are."""
        unscaled = replace(self.schema, offset=(), scale=(), limit=None, logged=(), precise=False)
        return replace(self, schema=replace(unscaled, tokens=self.vocabulary))

    def fingerprint(self) -> str:
        """SHA-256 of both splits and the classes. It does not depend on how a file was saved."""
        arrays = [self.train.features, self.train.labels, self.test.features, self.test.labels]
        classes = [re.sub(r"^0+(?=\d+$)", "", name) for name in self.schema.classes]  # 010 is 10
        if self.pooled:  # the files change as their nodes gather rows
            names = [classes, self.schema.feature_names, self.schema.shape]
            return hashlib.sha256(json.dumps(names).encode()).hexdigest()
        layout = [(array.dtype.str, array.shape) for array in arrays]
        digest = hashlib.sha256(json.dumps([classes, layout]).encode())
        for array in arrays:
            digest.update(array.data)
        return digest.hexdigest()

    def unseen(self) -> NDArray[np.bool_]:
        """For each test row, whether its features have no duplicate in training."""
        if self.test.is_lazy:  # finding out would read them all
            return np.zeros(len(self.test), np.bool_)
        unseen = set(_digests(self.test.features))
        unseen.difference_update(_digests(self.train.features))
        return np.array([digest in unseen for digest in _digests(self.test.features)], np.bool_)


def _digests(features: NDArray[Any]) -> Iterator[bytes]:
    # Sorting or keeping the rows themselves would take a second copy of the data.
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in features)
