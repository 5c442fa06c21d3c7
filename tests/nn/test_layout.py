"""Model files hold the flat weights. These tests read them as docs/models.md says to."""

from math import prod

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from eddl.nn import ModelSettings, build_model


def test_dense_layers_are_kernel_then_bias_with_a_row_for_each_output():
    model = build_model(ModelSettings("mlp", [2]), (3,), 2)
    weights = np.float32([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14])
    hidden = 1 + 20 + 300 + 7, 4 + 50 + 600 + 8
    expected = [9 * hidden[0] + 10 * hidden[1] + 13, 11 * hidden[0] + 12 * hidden[1] + 14]
    assert model.scores(weights, np.float32([[1, 10, 100]])).tolist() == [expected]


def test_the_svm_has_a_row_for_each_class_or_one_for_class_1():
    inputs = np.float32([[[[1, 10]], [[100, 1000]]]])
    weights = np.float32([1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2])
    binary, multiple = (build_model(ModelSettings("svm"), (2, 1, 2), n) for n in (2, 3))
    assert binary.scores(weights[:4], inputs).tolist() == [[-4321, 4321]]
    assert multiple.scores(weights, inputs).tolist() == [[4321, 8765, 2109]]


@pytest.mark.parametrize(("shape", "padding"), [((1, 28, 28), 2), ((3, 32, 32), 0)])
def test_lenet(shape, padding):
    random = np.random.default_rng(0)
    kernels = [(6, shape[0], 5, 5), (16, 6, 5, 5), (120, 400), (84, 120), (10, 84)]
    layers = [
        (random.normal(size=kernel) / prod(kernel[1:]) ** 0.5, random.normal(size=kernel[0]) / 9)
        for kernel in kernels
    ]
    weights = np.concatenate([part.ravel() for layer in layers for part in layer], dtype=np.float32)
    image = random.random(shape, np.float32)

    x = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    for kernel, bias in layers[:2]:
        windows = sliding_window_view(x, (5, 5), axis=(1, 2))
        x = np.maximum(np.einsum("cyxij,fcij->fyx", windows, kernel) + bias[:, None, None], 0)
        x = x.reshape(len(x), -1, 2, x.shape[2] // 2, 2).max(axis=(2, 4))
    for kernel, bias in layers[2:]:
        x = kernel @ np.maximum(x.ravel(), 0) + bias

    scores = build_model(ModelSettings("lenet"), shape, 10).scores(weights, image[None])
    np.testing.assert_allclose(scores[0], x, atol=1e-5)
