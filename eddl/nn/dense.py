"""The fully connected layer."""

import numpy as np

from eddl.nn.interface import Tensor, Vector
from eddl.nn.layer import Layer


class Dense(Layer):
    """kernel @ inputs + bias, then ReLU if asked for. Images are flattened."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool) -> None:
        super().__init__((outputs, inputs))
        self.relu = relu

    def forward(self, weights: Vector, inputs: Tensor) -> Tensor:
        kernel, bias = self.split(weights)
        rows = inputs.shape[-1]
        self._input_shape = inputs.shape
        self._inputs = inputs.reshape(-1, rows)
        self._outputs = outputs = self.scratch("outputs", len(kernel), rows)
        np.matmul(kernel, self._inputs, out=outputs)
        outputs += bias[:, None]
        if self.relu:
            np.maximum(outputs, 0, out=outputs)
        return outputs

    def backward(self, delta: Tensor, out: Vector) -> None:
        kernel_gradient, bias_gradient = self.split(out)
        if self.relu:
            active = self.scratch("active", *delta.shape, dtype=bool)
            delta *= np.greater(self._outputs, 0, out=active)
        np.matmul(delta, self._inputs.T, out=kernel_gradient)
        np.einsum("or->o", delta, out=bias_gradient)
        self._delta = delta

    def input_delta(self, weights: Vector) -> Tensor:
        kernel, _ = self.split(weights)
        delta = self.scratch("input_delta", *self._inputs.shape)
        np.matmul(kernel.T, self._delta, out=delta)
        return delta.reshape(self._input_shape)
