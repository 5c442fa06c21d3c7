"""Training data entries (the paper's TDEs), as they are stored and relayed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Entries:
    """Unscaled features and their classes. `Schema.inputs` turns them into a model's input."""

    features: NDArray[Any]  # (rows, *shape), C-contiguous, uint8 or float32
    labels: NDArray[np.int32]  # indexes into the schema's classes

    def __len__(self) -> int:
        return len(self.labels)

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
