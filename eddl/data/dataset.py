"""A data set: its entries, the schema that describes them, and both splits together."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Labelled = tuple[ArrayLike, ArrayLike]  # features, and a label for each of their rows
# What `data.loader` names. It returns all rows, or those for training and those for testing.
DataLoader = Callable[..., Labelled | tuple[Labelled, Labelled]]


@dataclass(frozen=True, eq=False)
class Entries:
    """Unscaled features and their classes. `Schema.inputs` turns them into a model's input."""

    features: NDArray[Any]  # (rows, *shape), C-contiguous, uint8 or float32
    labels: NDArray[np.int32]  # indexes into the schema's classes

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


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """Store finite values as uint8 if that loses nothing, else as float32."""
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8, order="C")
    if np.array_equal(small, values):
        return small
    # Adding zero turns -0.0 into 0.0, so that equal rows have equal bytes.
    return values.astype(np.float32, order="C") + np.float32(0)


@dataclass(frozen=True)
class Schema:
    """A data set's names and scaling: `input = clip((feature - offset) / scale, -limit, limit)`.

    `offset` and `scale` hold one number a feature, one for all features, or none to skip the step.
    """

    shape: tuple[int, ...]  # (features,) or (channels, height, width)
    feature_names: tuple[str, ...]  # empty for images
    label: str
    classes: tuple[str, ...]
    benign: int | None = None  # an index into classes
    offset: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    limit: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Schema":
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        return cls(**values)

    def inputs(
        self,
        entries: Entries,
        indexes: Sequence[int] | NDArray[np.integer[Any]],
        out: NDArray[np.float32] | None = None,
    ) -> NDArray[np.float32]:
        """Gather and scale a batch. `out` may be longer than it: its first rows are returned."""
        rows = len(indexes)
        batch = np.empty((rows, *self.shape), np.float32) if out is None else out[:rows]
        np.copyto(batch, entries.features.take(indexes, axis=0))
        offset, scale = self._scaling
        if self.offset:
            batch -= offset
        if self.scale:
            batch /= scale
        if self.limit is not None:
            np.clip(batch, -self.limit, self.limit, out=batch)
        return batch

    @cached_property
    def _scaling(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return np.array(self.offset, np.float32), np.array(self.scale, np.float32)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training and a test split of the same type, with notes on what was dropped or filled in."""

    name: str
    synthetic: bool
    schema: Schema
    train: Entries
    test: Entries
    notes: tuple[str, ...] = ()
    strata: NDArray[np.int32] | None = None  # the training rows' classes before data.even_odd
    strata_names: tuple[str, ...] = ()
    holdings: Mapping[int, NDArray[np.int64]] | None = None  # if nodes keep it: their rows by class
    pooled: bool = False  # the splits are empty, since each node has a file of its own
    test_holdings: Mapping[int, NDArray[np.int64]] = field(default_factory=dict)  # if pooled
    test_parts: Mapping[int, NDArray[np.integer]] | None = None  # or else each node's test rows
    groups: tuple[NDArray[np.integer], ...] = ()  # by `data.groups`, of both splits' rows

    @property
    def test_counts(self) -> NDArray[np.int64]:
        """The test rows of each class."""
        own = np.bincount(self.test.labels, minlength=len(self.schema.classes))
        return sum(self.test_holdings.values(), own.astype(np.int64))

    @property
    def class_shares(self) -> list[float]:
        """Of all training rows, wherever they are."""
        own = np.bincount(self.train.labels, minlength=len(self.schema.classes))
        counts = sum(self.holdings.values(), own) if self.holdings and self.pooled else own
        return [float(count / counts.sum()) for count in counts]

    @property
    def rows(self) -> int:
        """That an epoch trains."""
        held = sum(int(counts.sum()) for counts in (self.holdings or {}).values())
        return held or len(self.train)

    def fingerprint(self) -> str:
        """SHA-256 of both splits and the classes. It does not depend on how a file was saved."""
        arrays = [self.train.features, self.train.labels, self.test.features, self.test.labels]
        if self.pooled:  # the files change as their nodes gather rows
            names = [self.schema.classes, self.schema.feature_names, self.schema.shape]
            return hashlib.sha256(json.dumps(names).encode()).hexdigest()
        layout = [(array.dtype.str, array.shape) for array in arrays]
        digest = hashlib.sha256(json.dumps([self.schema.classes, layout]).encode())
        for array in arrays:
            digest.update(array.data)
        return digest.hexdigest()

    def unseen(self) -> NDArray[np.bool_]:
        """For each test row, whether its features have no duplicate in training."""
        unseen = set(_digests(self.test.features))
        unseen.difference_update(_digests(self.train.features))
        return np.array([digest in unseen for digest in _digests(self.test.features)], np.bool_)


def _digests(features: NDArray[Any]) -> Iterator[bytes]:
    # Sorting or keeping the rows themselves would take a second copy of the data.
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in features)
