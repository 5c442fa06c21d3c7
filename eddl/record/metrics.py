"""How good a model is on held-out data."""

import numpy as np
from numpy.typing import NDArray

from eddl.data import Dataset
from eddl.nn import Model, Vector

ROWS_AT_ONCE = 256

Classes = NDArray[np.integer]


def predict(network: Model, weights: Vector, dataset: Dataset) -> Classes:
    rows = np.arange(len(dataset.test))
    batches = (rows[first : first + ROWS_AT_ONCE] for first in rows[::ROWS_AT_ONCE])
    with np.errstate(all="ignore"):
        scores = [
            network.scores(weights, dataset.schema.inputs(dataset.test, batch)) for batch in batches
        ]
    return np.asarray(np.concatenate(scores).argmax(axis=1))


def measure(
    labels: Classes, predicted: Classes, benign: int | None, unseen: NDArray[np.bool_]
) -> dict[str, float | None]:
    """The paper's recall, precision and detection accuracy need to know the benign class."""
    right = predicted == labels
    f1 = [
        2 * right[labels == label].sum() / ((labels == label).sum() + (predicted == label).sum())
        for label in np.unique(labels)
    ]
    metrics = {
        "accuracy": _share(right),
        "unseen_accuracy": _share(right[unseen]),
        "macro_f1": float(np.mean(f1)),
        "recall": None,
        "precision": None,
        "detection_accuracy": None,
    }
    if benign is not None:
        malware, flagged = labels != benign, predicted != benign
        metrics["recall"] = _share(right[malware])
        metrics["precision"] = _share(right[(malware & right) | (~malware & flagged)])
        metrics["detection_accuracy"] = _share(malware == flagged)
    return metrics


def _share(hits: NDArray[np.bool_]) -> float | None:
    return float(hits.mean()) if len(hits) else None
