"""The fully connected layer."""

import numpy as np

from eddl.nn.interface import Tensor, Vector
from eddl.nn.layer import Layer
from eddl.nn.product import Multiplier


class Dense(Layer):
    """kernel @ inputs + bias, then ReLU if asked for. Images are flattened."""

    def __init__(self, inputs: int, outputs: int, multiply: Multiplier, *, relu: bool) -> None:
        super().__init__((outputs, inputs))
        self.multiply = multiply
        self.relu = relu

    def forward(self, weights: Vector, inputs: Tensor) -> Tensor:
        kernel, bias = self.split(weights)
        rows = inputs.shape[-1]
        self._input_shape = inputs.shape
        self._inputs = inputs.reshape(-1, rows)
        self._outputs = outputs = self.scratch("outputs", len(kernel), rows)
        self.multiply(kernel, self._inputs, outputs)
        outputs += bias[:, None]
        if self.relu:
            # NumPy vectorises the maximum with an array, but not with a scalar.
            np.maximum(outputs, np.zeros(rows, np.float32), out=outputs)
        return outputs

    def backward(self, delta: Tensor, out: Vector) -> None:
        kernel_gradient, bias_gradient = self.split(out)
        if self.relu:
            active = self.scratch("active", *delta.shape, dtype=bool)
            delta *= np.greater(self._outputs, 0, out=active)
        self.multiply(delta, self._inputs.T, kernel_gradient)
        np.matmul(delta, np.ones(delta.shape[1], np.float32), out=bias_gradient)
        self._delta = delta

    def input_delta(self, weights: Vector) -> Tensor:
        kernel, _ = self.split(weights)
        delta = self.scratch("input_delta", *self._inputs.shape)
        self.multiply(kernel.T, self._delta, delta)
        return delta.reshape(self._input_shape)
