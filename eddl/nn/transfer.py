"""Carry a model's weights over to one with other features or classes."""

from collections.abc import Sequence

import numpy as np

from eddl.nn.interface import Model, Tensor, Vector
from eddl.nn.svm import Svm

Places = Sequence[int | None]  # of the new model's features or classes among the old one's


def transferred(
    old: Model, weights: Vector, new: Model, fresh: Vector, features: Places, classes: Places
) -> Vector:
    """For the NumPy models. A new feature starts with no effect, and a new class from `fresh`."""
    before, after = _matrices(old, weights), _matrices(new, fresh)
    if features:
        before[0] = _gathered(before[0].T, features, np.zeros((len(features), len(before[0])))).T
    if isinstance(new, Svm):  # two classes share one plane
        planes = before[0] if len(before[0]) > 1 else np.vstack([-before[0], before[0]])
        planes = _gathered(planes, classes, np.zeros((len(classes), planes.shape[1])))
        before = [planes[-len(after[0]) :]]
    else:
        before[-2] = _gathered(before[-2], classes, after[-2])
        before[-1] = _gathered(before[-1].T, classes, after[-1].T).T
    return np.concatenate([matrix.ravel() for matrix in before])


def _matrices(model: Model, weights: Vector) -> list[Tensor]:
    ends = np.cumsum([rows * columns for rows, columns in model.blocks])
    parts = np.split(weights, ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, model.blocks, strict=True)]


def _gathered(rows: Tensor, places: Places, otherwise: np.ndarray) -> Tensor:
    chosen = [otherwise[new] if old is None else rows[old] for new, old in enumerate(places)]
    return np.array(chosen, np.float32)
