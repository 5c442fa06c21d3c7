"""What a model must know of its data: the names, and the way from stored values to its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from eddl.data.dataset import Entries

Rows = Sequence[int] | NDArray[np.integer[Any]]

PIXELS = (255.0,)  # the scale of images


@dataclass(frozen=True)
class Schema:
    """A data set's names and scaling: `input = clip((feature - offset) / scale, -limit, limit)`.

    `offset` and `scale` hold one number for each place along `axis`, one for all, or none to skip
    the step. A categorical column has a 0/1 feature for each of its values, called `column=value`.
    """

    shape: tuple[int, ...]  # of an entry, such as (features,) or (channels, height, width)
    feature_names: tuple[str, ...]  # empty unless it is a table
    label: str
    classes: tuple[str, ...]  # empty in regression
    benign: int | None = None  # an index into classes
    offset: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    limit: float | None = None
    axis: int = 0
    logged: tuple[int, ...] = ()  # features with heavy tails, which go through asinh first
    precise: bool = False  # an offset is so large that it is subtracted in float64
    categorical: tuple[str, ...] = ()
    layout: tuple[str, ...] = ()  # all columns of the training file, the label and ids too
    tokens: int = 0  # if the inputs are integer tokens, how many different ones there can be
    target_shape: tuple[int, ...] = ()  # of an entry's label, if that is more than one value
    target_offset: float = 0.0  # in regression a model learns (label - offset) / scale
    target_scale: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Schema":
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        return cls(**values)

    @property
    def is_regression(self) -> bool:
        return self.target_scale is not None

    @property
    def has_one_class_a_row(self) -> bool:
        return bool(self.classes) and not self.target_shape

    @property
    def outputs(self) -> int:
        """The width of a model's last layer."""
        return prod(self.target_shape) if self.is_regression else len(self.classes)

    @cached_property
    def origins(self) -> list[tuple[str, str | None]]:
        """For each feature, its column in a file, and the category that it stands for, if any."""
        columns = sorted(self.categorical, key=len, reverse=True)
        owners = (
            next((column for column in columns if name.startswith(f"{column}=")), None)
            for name in self.feature_names
        )
        return [
            (name, None) if owner is None else (owner, name[len(owner) + 1 :])
            for name, owner in zip(self.feature_names, owners, strict=True)
        ]

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that a file must have."""
        return tuple(dict.fromkeys(column for column, _ in self.origins))

    @cached_property
    def centres(self) -> dict[str, float]:
        """The value of each feature that a model sees as 0. It stands in for a missing one."""
        centres = np.array(self.offset)
        centres[list(self.logged)] = np.sinh(centres[list(self.logged)])
        return dict(zip(self.feature_names, centres.tolist(), strict=False))

    def inputs(
        self, entries: "Entries", indexes: Rows, out: NDArray[np.float32] | None = None
    ) -> NDArray[Any]:
        """Gather and scale a batch. `out` may be longer than it: its first rows are returned."""
        return self._scaled(entries.read(indexes)[0], out)

    def batch(self, entries: "Entries", indexes: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
        """A model's inputs, and what it is to make of them."""
        features, labels = entries.read(indexes)
        if self.is_regression:
            labels = ((labels - self.target_offset) / self.target_scale).astype(np.float32)
        return self._scaled(features), labels

    def values(self, outputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """In regression, a model's outputs in the label's own unit."""
        scaled = outputs.reshape(-1, *self.target_shape).astype(np.float64)
        return scaled * (self.target_scale or 1) + self.target_offset

    def _scaled(
        self, features: NDArray[Any], out: NDArray[np.float32] | None = None
    ) -> NDArray[Any]:
        if self.tokens:
            return features.astype(np.int64)
        rows = len(features)
        batch = np.empty((rows, *self.shape), np.float32) if out is None else out[:rows]
        work = np.empty(batch.shape) if self.precise else batch
        np.copyto(work, features)
        offset, scale = self._scaling
        if logged := list(self.logged):
            work[:, logged] = np.arcsinh(work[:, logged])
        if self.offset:
            np.subtract(work, offset, out=batch)
        if self.scale:
            batch /= scale
        if self.limit is not None:
            np.clip(batch, -self.limit, self.limit, out=batch)
        return batch

    @cached_property
    def _scaling(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        offset = self.along_axis(self.offset, np.float64 if self.precise else np.float32)
        return offset, self.along_axis(self.scale, np.float32)

    def along_axis(self, values: Sequence[float], kind: type[np.floating]) -> NDArray[np.floating]:
        """An array that broadcasts over a batch."""
        return np.array(values, kind)[(..., *[None] * len(self.shape[self.axis + 1 :]))]
