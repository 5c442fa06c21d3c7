"""What a model must know about its data. It is sent to workers and stored in model files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eddl.data.entries import Entries


@dataclass(frozen=True)
class Schema:
    """Names and scaling: `input = clip((feature - offset) / scale, -limit, limit)`.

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
