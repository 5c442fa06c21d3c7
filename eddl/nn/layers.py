"""The layers of a NumPy network: what they share, the dense layer, and LeNet's convolution."""

from __future__ import annotations  # so that workers never load numpy.random

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod, sqrt

import numpy as np
from numpy.typing import NDArray

from eddl.cost import FREE, Cost, product, scalars
from eddl.nn.arrays import Multiplier, Scratch
from eddl.nn.interface import Shape, StepCount, Tensor, Vector

SIDE = 5  # of a convolution's kernel

# Of a dense layer's gradient: its delta, and its inputs unless only the bias's is wanted.
Factors = tuple[Tensor, Tensor | None]
Whiten = Callable[[Tensor, Tensor], Factors]


class Layer(ABC):
    """A layer whose weights are a kernel of shape (outputs, inputs, ...), then a bias an output.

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

    def initialize(self, weights: Vector, random: np.random.Generator, rule: str) -> None:
        """He's rule, variance 2 / fan-in, keeps the signal's scale through ReLU layers."""
        fan_in = prod(self.kernel_shape[1:])
        if rule == "pytorch":
            weights[:] = random.uniform(-1, 1, len(weights)) / sqrt(fan_in)
            return
        kernel, bias = self.split(weights)
        random.standard_normal(dtype=np.float32, out=kernel)
        kernel *= sqrt(2 / fan_in)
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

    @abstractmethod
    def count(self, rows: int, is_first: bool) -> StepCount:
        """The work of those three."""


class Dense(Layer):
    """A fully connected layer: kernel @ inputs + bias, then ReLU if asked. Images are flattened."""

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

    def backward(self, delta: Tensor, out: Vector, whiten: Whiten | None = None) -> None:
        kernel_gradient, bias_gradient = self.split(out)
        if self.relu:
            active = self.scratch("active", *delta.shape, dtype=bool)
            delta *= np.greater(self._outputs, 0, out=active)
        self._delta = delta
        delta, inputs = whiten(delta, self._inputs) if whiten else (delta, self._inputs)
        if inputs is not None:
            self.multiply(delta, inputs.T, kernel_gradient)
        np.matmul(delta, np.ones(delta.shape[1], np.float32), out=bias_gradient)

    def input_delta(self, weights: Vector) -> Tensor:
        kernel, _ = self.split(weights)
        delta = self.scratch("input_delta", *self._inputs.shape)
        self.multiply(kernel.T, self._delta, delta)
        return delta.reshape(self._input_shape)

    def count(self, rows: int, is_first: bool) -> StepCount:
        outputs, inputs = self.kernel_shape
        products = product(outputs, inputs, rows) * (2 if is_first else 3)
        bias_and_relu = Cost(calls=60, cached_bytes=9 * 4 * outputs * rows) + scalars(
            outputs * rows
        )
        return StepCount(products + bias_and_relu, (5 * outputs + 4 * inputs) * rows)


class ConvolutionBlock(Layer):
    """LeNet's block: a 5×5 convolution, ReLU and 2×2 max pooling.

    The image is unrolled along its width only. Five consecutive lines of that copy are then one
    contiguous matrix, and its product with the kernel is one line of the convolution: a fifth of
    the copying of im2col, and no wasted arithmetic. Lines are pooled in pairs while still in cache.
    Bias and ReLU commute with the maximum, so they come last, on a quarter of the values.

    It maps (channels, height, width, rows) to (filters, pooled height, pooled width, rows).
    """

    def __init__(self, shape: Shape, filters: int, padding: int = 0) -> None:
        channels, *sides = shape
        super().__init__((filters, channels, SIDE, SIDE))
        self.shape = shape
        self.padding = padding
        self.output_shape = (filters, *((side + 2 * padding - SIDE + 1) // 2 for side in sides))

    def forward(self, weights: Vector, inputs: Tensor) -> Tensor:
        kernel, bias = self.split(weights)
        filters, height, width = self.output_shape
        self._rows = rows = inputs.shape[-1]
        run = width * rows
        self._unrolled = self._unroll(inputs)
        self._outputs = outputs = self.scratch("outputs", filters, height, run)
        self._lower_won = self.scratch("lower_won", height, filters, 2 * run, dtype=bool)
        self._right_won = self.scratch("right_won", height, filters, run, dtype=bool)
        matrix = kernel.transpose(0, 2, 3, 1).reshape(filters, -1)
        upper, lower = self.scratch("lines", 2, filters, 2 * run)
        for y in range(height):
            np.matmul(matrix, self._window(2 * y), out=upper)
            np.matmul(matrix, self._window(2 * y + 1), out=lower)
            _pool(upper, lower, self._lower_won[y], out=upper)
            _pool(upper[:, :run], upper[:, run:], self._right_won[y], out=outputs[:, y])
        outputs += bias[:, None, None]
        np.maximum(outputs, 0, out=outputs)
        return outputs.reshape(*self.output_shape, rows)

    def backward(self, delta: Tensor, out: Vector) -> None:
        kernel_gradient, bias_gradient = self.split(out)
        filters, height, run = self._outputs.shape
        delta = delta.reshape(filters, height, run)
        delta *= np.greater(self._outputs, 0, out=self.scratch("active", *delta.shape, dtype=bool))
        np.einsum("fyx->f", delta, out=bias_gradient)
        self._delta = lines = self.scratch("delta", 2 * height, filters, 2 * run)
        parts = self.scratch("parts", 2 * height, filters, kernel_gradient[0].size)
        pair = self.scratch("lines", filters, 2 * run)
        for y in range(height):
            _unpool(delta[:, y], self._right_won[y], pair[:, :run], pair[:, run:])
            _unpool(pair, self._lower_won[y], lines[2 * y], lines[2 * y + 1])
            for line in (2 * y, 2 * y + 1):
                np.matmul(lines[line], self._window(line).T, out=parts[line])
        total = parts.sum(axis=0).reshape(filters, SIDE, SIDE, -1)
        kernel_gradient[:] = total.transpose(0, 3, 1, 2)

    def input_delta(self, weights: Vector) -> Tensor:
        kernel, _ = self.split(weights)
        lines, filters, run = self._delta.shape
        # Line y of the input fed lines y - 4 to y of the convolution, through the flipped kernel.
        flipped = kernel[:, :, ::-1].transpose(3, 1, 2, 0).reshape(-1, SIDE * filters)
        delta = self._delta.reshape(-1, run)
        unrolled = self._unrolled  # `backward` was its last reader
        for y, line in enumerate(unrolled):
            first = (y - SIDE + 1) * filters
            start, stop = max(first, 0), min(y + 1, lines) * filters
            taps = flipped[:, start - first : stop - first]
            np.matmul(taps, delta[start:stop], out=line.reshape(-1, run))
        padded, image = self._blank_image(self._rows)
        for columns, copy in self._copies(padded, unrolled):
            columns += copy
        return image

    def count(self, rows: int, is_first: bool) -> StepCount:
        (filters, height, width), channels = self.output_shape, self.shape[0]
        run, lines = 2 * width * rows, 2 * height + SIDE - 1
        unrolled, convolved = 4 * lines * SIDE * channels * run, 4 * 2 * height * filters * run
        products = product(filters, SIDE * SIDE * channels, run) * (2 * 2 * height)
        copies = Cost(bytes=5 * unrolled + convolved, calls=150)
        pooling = Cost(calls=90 * height, cached_bytes=16 * convolved) + scalars(convolved / 2)
        to_inputs = product(SIDE * channels, SIDE * filters, run) * lines + copies
        cost = products + copies + pooling + (FREE if is_first else to_inputs)
        return StepCount(cost, 1.3 * unrolled + 1.5 * convolved)

    def _window(self, y: int) -> Tensor:
        """What line y of the convolution sees: (5 × 5 × channels, even then odd columns × rows)."""
        return self._unrolled[y : y + SIDE].reshape(SIDE * SIDE * self.shape[0], -1)

    def _unroll(self, inputs: Tensor) -> Tensor:
        _, height, width = self.output_shape
        channels, *_, rows = inputs.shape
        padded, image = self._blank_image(rows)
        image[:] = inputs
        unrolled = self.scratch("unrolled", 2 * height + SIDE - 1, SIDE, channels, 2, width, rows)
        for columns, copy in self._copies(padded, unrolled):
            copy[:] = columns
        return unrolled

    def _blank_image(self, rows: int) -> tuple[Tensor, Tensor]:
        """Zeros in the shape of the padded input, and a view of them without the padding."""
        channels, height, width = self.shape
        edge = self.padding
        padded = self.scratch("padded", channels, height + 2 * edge, width + 2 * edge, rows)
        padded.fill(0)
        return padded, padded[:, edge : edge + height, edge : edge + width]

    @staticmethod
    def _copies(padded: Tensor, unrolled: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each column of the kernel, the pixels under it and their place in `unrolled`.

        Even columns go before odd ones, so that pooling compares two contiguous halves.
        """
        height, _, channels, _, width, rows = unrolled.shape
        return [
            (
                padded[:, :height, x : x + 2 * width].reshape(channels, height, width, 2, rows),
                unrolled[:, x].transpose(1, 0, 3, 2, 4),
            )
            for x in range(SIDE)
        ]


def _pool(first: Tensor, second: Tensor, second_won: NDArray[np.bool_], out: Tensor) -> None:
    np.greater(second, first, out=second_won)
    np.maximum(first, second, out=out)


def _unpool(delta: Tensor, second_won: NDArray[np.bool_], first: Tensor, second: Tensor) -> None:
    np.multiply(delta, second_won, out=second)
    np.subtract(delta, second, out=first)
