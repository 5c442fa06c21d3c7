"""Softmax and its cross-entropy loss."""

import numpy as np

from eddl.nn.interface import Labels, Tensor

# Smaller probabilities would turn denormal on their way back, which is slow on many CPUs.
LEAST_LOG_PROBABILITY = -40.0


def softmax(scores: Tensor) -> Tensor:
    """Probabilities from (rows, classes) scores."""
    odds: Tensor = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def cross_entropy(scores: Tensor, labels: Labels) -> float:
    """Return the mean loss, and replace the (classes, rows) scores with its gradient."""
    rows = len(labels)
    truth = labels, np.arange(rows)
    scores -= scores.max(axis=0)
    true_scores = scores[truth]
    np.maximum(scores, LEAST_LOG_PROBABILITY, out=scores)
    np.exp(scores, out=scores)
    totals = scores.sum(axis=0)
    scores /= totals
    scores[truth] -= 1
    scores /= rows
    return float((np.log(totals) - true_scores).sum()) / rows
