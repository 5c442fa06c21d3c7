"""What the layers of a network share."""

from __future__ import annotations  # so that workers never load numpy.random

from abc import ABC, abstractmethod
from math import prod, sqrt

import numpy as np

from eddl.nn.interface import Shape, Tensor, Vector
from eddl.nn.scratch import Scratch


class Layer(ABC):
    """A kernel of shape (outputs, inputs, ...) followed by one bias for each output.

    Activations have the batch as their last axis, so that even on a small image NumPy's inner
    loops are long and contiguous. A layer's results are valid until its next call.
    """

    def __init__(self, kernel_shape: Shape) -> None:
        self.kernel_shape = kernel_shape
        self.size = prod(kernel_shape) + kernel_shape[0]
        self.blocks = [(kernel_shape[0], prod(kernel_shape[1:])), (1, kernel_shape[0])]
        self.scratch = Scratch()

    def split(self, weights: Vector) -> tuple[Tensor, Vector]:
        """Views of the kernel and the bias."""
        outputs = self.kernel_shape[0]
        return weights[:-outputs].reshape(self.kernel_shape), weights[-outputs:]

    def initialize(self, weights: Vector, random: np.random.Generator) -> None:
        """He's rule, variance 2 / fan-in, keeps the signal's scale through ReLU layers."""
        kernel, bias = self.split(weights)
        random.standard_normal(dtype=np.float32, out=kernel)
        kernel *= sqrt(2 / prod(self.kernel_shape[1:]))
        bias[:] = 0

    @abstractmethod
    def forward(self, weights: Vector, inputs: Tensor) -> Tensor:
        """The outputs, for `inputs` that stay unchanged until `backward` has run."""

    @abstractmethod
    def backward(self, delta: Tensor, out: Vector) -> None:
        """Write the weights' gradient from `delta`, that of the outputs, which is overwritten."""

    @abstractmethod
    def input_delta(self, weights: Vector) -> Tensor:
        """After `backward`, the gradient of the inputs. A first layer is spared this."""
