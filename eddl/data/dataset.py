"""A data set that is ready for training."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.entries import Entries
from eddl.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    """Both splits, stored in the same type, and notes on what was dropped or filled in."""

    name: str
    synthetic: bool
    schema: Schema
    train: Entries
    test: Entries
    notes: tuple[str, ...] = ()
    strata: NDArray[np.int32] | None = None  # the training rows' classes before data.even_odd
    strata_names: tuple[str, ...] = ()
    holdings: Mapping[int, NDArray[np.int64]] | None = None  # if nodes keep it: their rows by class
    pooled: bool = False  # the splits are only those of the nodes' files that are at hand

    @property
    def rows(self) -> int:
        """That an epoch trains."""
        held = sum(int(counts.sum()) for counts in (self.holdings or {}).values())
        return held or len(self.train)

    def fingerprint(self) -> str:
        """SHA-256 of both splits and the classes. It does not depend on how a file was saved."""
        arrays = [self.train.features, self.train.labels, self.test.features, self.test.labels]
        if self.pooled:  # which files are at hand depends on the host
            return hashlib.sha256(
                json.dumps(
                    [self.schema.classes, self.schema.feature_names, self.schema.shape]
                ).encode()
            ).hexdigest()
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
