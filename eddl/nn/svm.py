"""The linear squared-hinge SVM of Wang et al., JSAC 2019."""

import numpy as np

from eddl.nn.arrays import Scratch
from eddl.nn.interface import Labels, Model, Tensor, Vector


class Svm(Model):
    """A linear support vector machine. With m = max(0, 1 − y·wᵀx) on a batch B:

        F(w)  = (λ/2)‖w‖² + (1/(2|B|)) Σ m²
        ∇F(w) = λw − (1/|B|) Σ m·y·x

    Two classes share one w, with y = +1 for class 1. With more, each class has its own w
    against the rest, and the losses add up.
    """

    def __init__(self, features: int, classes: int, penalty: float) -> None:
        self._positive_classes = np.array([1]) if classes == 2 else np.arange(classes)
        self._shape = (len(self._positive_classes), features)
        self._penalty = penalty
        self._scratch = Scratch()
        self.size = len(self._positive_classes) * features
        self.blocks = [self._shape]

    def initial_weights(self, seed: int) -> Vector:
        return np.zeros(self.size, np.float32)

    def gradient(
        self,
        weights: Vector,
        inputs: Tensor,
        labels: Labels,
        out: Vector,
        shift: Vector | None = None,
    ) -> float:
        rows = len(inputs)
        x = inputs.reshape(rows, -1)
        y, m, violated = self._scratch("margins", 3, self._shape[0], rows)
        np.equal(self._positive_classes[:, None], labels, out=y)
        y *= 2
        y -= 1
        np.matmul(weights.reshape(self._shape), x.T, out=m)
        m *= y
        np.subtract(1, m, out=m)
        # Unlike a maximum, the product lets an infinite score show in the loss.
        m *= np.greater(m, 0, out=violated)
        loss = self._penalty * np.vdot(weights, weights) / 2 + np.vdot(m, m) / (2 * rows)
        m *= y
        m /= -rows
        np.matmul(m, x, out=out.reshape(self._shape))
        out += np.multiply(weights, self._penalty, out=self._scratch("decay", self.size))
        return float(loss)

    def scores(self, weights: Vector, inputs: Tensor) -> Tensor:
        planes = weights.reshape(self._shape)
        scores = inputs.reshape(len(inputs), self._shape[1]) @ planes.T
        return np.hstack([-scores, scores]) if len(planes) == 1 else scores
