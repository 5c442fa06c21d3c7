"""A model's figures, from its totals and its outcomes on test rows.

The paper gives no formulas for recall and precision. Those here fit its tables, where precision is
100% while some malware lands in the wrong family.
"""

from collections.abc import Sequence
from math import isfinite, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eddl.data import Schema
from eddl.node.held_out import (
    ABSOLUTE_ERROR,
    LOSS,
    RIGHT,
    ROWS,
    SQUARED_ERROR,
    SQUARES,
    SUMS,
    Tally,
)

Classes = NDArray[np.integer]
Metrics = dict[str, float | None]


def measure(
    labels: Classes, predicted: Classes, benign: int | None, unseen: NDArray[np.bool_]
) -> Metrics:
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


def from_totals(totals: ArrayLike, schema: Schema) -> Metrics:
    """The loss, and the accuracy or the errors. What is not finite is None, as JSON needs."""
    sums: list[float] = np.asarray(totals, float).tolist()
    rows = sums[ROWS]
    metrics = {"accuracy": sums[RIGHT] / rows}
    if schema.is_regression:
        spread = sums[SQUARES] - sum(each * each for each in sums[SUMS:]) / rows
        values, varies = rows * schema.outputs, spread > 1e-12 * sums[SQUARES]
        metrics = {
            "r2": 1 - sums[SQUARED_ERROR] / spread if varies else float("nan"),
            "rmse": sqrt(sums[SQUARED_ERROR] / values),
            "mae": sums[ABSOLUTE_ERROR] / values,
        }
    return _finite(metrics | {"test_loss": sums[LOSS] / rows})


def from_tallies(tallies: Sequence[Tally], schema: Schema) -> Metrics:
    """A user's own metric is the mean of the nodes', each weighted by its rows."""
    totals = np.array([each["totals"] for each in tallies])
    metrics = from_totals(totals.sum(axis=0), schema)
    if schema.classes:
        table = np.concatenate([each["outcomes"] for each in tallies])
        labels, predicted, unseen = np.repeat(table[:, :3], table[:, 3].astype(np.intp), axis=0).T
        metrics |= measure(labels, predicted, schema.benign, unseen.astype(bool))
        metrics["largest_class"] = float(np.bincount(labels).max() / len(labels))
    for name in tallies[0]["metrics"]:
        values = [each["metrics"].get(name, float("nan")) for each in tallies]
        own = float(np.average(values, weights=totals[:, ROWS]))
        metrics |= _finite({f"own_{name}" if name in metrics else name: own})
    return metrics


def _finite(metrics: dict[str, float]) -> Metrics:
    return {name: value if isfinite(value) else None for name, value in metrics.items()}
