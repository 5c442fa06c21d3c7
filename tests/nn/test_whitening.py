"""optimizer=whitened, and its estimate of a layer's main directions."""

import numpy as np
import pytest

from eddl.nn import ModelSettings, OptimizerSettings, build_model, build_optimizer
from eddl.nn.whitening import DAMPING, Whitener

SIZE = 60


def samples(random, directions, count=200):
    """Of variance 1 in every direction, and 400 along `directions`."""
    noise = random.normal(size=(SIZE, count))
    return (noise + 19 * directions @ (directions.T @ noise)).astype(np.float32)


def directions(random, count=3):
    return np.linalg.qr(random.normal(size=(SIZE, count))).Q


def whitened(blocks, lr=0.01):
    size = sum(rows * columns for rows, columns in blocks)
    return build_optimizer(OptimizerSettings("whitened", weight_decay=0), lr, size, blocks=blocks)


def test_it_comes_near_the_damped_inverse_of_the_covariance():
    random = np.random.default_rng(0)
    steep, whitener = directions(random), Whitener(SIZE, 8)
    for step in range(1, 20):
        result = whitener(given := samples(random, steep), step)
    damping = DAMPING * (3 * 400 + SIZE - 3) / SIZE
    wanted = given - (1 - (1 + damping) / (400 + damping)) * steep @ (steep.T @ given)
    assert np.linalg.norm(result - wanted) < 0.15 * np.linalg.norm(wanted)


def test_it_follows_directions_that_change():
    random = np.random.default_rng(0)
    whitener = Whitener(SIZE, 4)
    for step, steep in enumerate([directions(random)] * 30 + [directions(random)] * 70, 1):
        result = whitener(given := samples(random, steep), step)
    assert np.linalg.norm(steep.T @ result) < 0.2 * np.linalg.norm(steep.T @ given)


@pytest.mark.parametrize("scale", [0, 1e-25, 1e15])
@pytest.mark.parametrize("count", [1, 40])
def test_samples_of_any_size_and_number_leave_it_finite(scale, count):
    random, whitener = np.random.default_rng(0), Whitener(SIZE, 8)
    for step in range(1, 20):
        assert np.isfinite(whitener(scale * samples(random, directions(random), count), step)).all()
    assert np.isfinite(whitener.basis).all()


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_steps_length_follows_the_layers_shape_and_not_its_gradient(scale):
    optimizer, weights = whitened([(30, 1024), (1, 30)]), np.zeros(30 * 1025, np.float32)
    gradient = scale * np.random.default_rng(0).standard_normal(len(weights), np.float32)
    optimizer.step(weights, gradient.copy())
    kernel, bias = np.split(weights, [30 * 1024])
    assert [np.sqrt(np.mean(each**2)) for each in (kernel, bias)] == pytest.approx(
        [0.005, 0.01], rel=1e-3
    )
    assert weights @ gradient < 0


def test_it_learns_badly_scaled_inputs_sooner_than_adam():
    random = np.random.default_rng(0)
    steep, network = directions(random), build_model(ModelSettings("mlp", hidden=[32]), (SIZE,), 3)
    rule = random.normal(size=(3, SIZE))
    rule -= rule @ steep @ steep.T

    def loss_after(name, lr, by_factors=False):
        random, weights = np.random.default_rng(1), network.initial_weights(0)
        settings, gradient = OptimizerSettings(name, weight_decay=0), np.empty_like(weights)
        optimizer = build_optimizer(settings, lr, network.size, blocks=network.blocks)
        for _ in range(60):
            inputs = samples(random, steep)
            labels = (rule @ inputs).argmax(axis=0)
            whiten = optimizer.whiten_factors if by_factors else None
            loss = network.gradient(weights, inputs.T, labels, gradient, whiten=whiten)
            optimizer.step(weights, gradient)
        return loss

    def least_loss(name, **how):
        return min(loss_after(name, lr, **how) for lr in (0.002, 0.005, 0.01, 0.02))

    assert least_loss("whitened") < 0.85 * least_loss("adam")
    assert least_loss("whitened", by_factors=True) < 0.85 * least_loss("adam")


def test_a_wide_layers_step_is_the_same_though_its_gradient_is_never_stored(monkeypatch):
    network = build_model(ModelSettings("mlp", hidden=[700, 90]), (200,), 3)
    inputs = np.random.default_rng(0).standard_normal((8, 200), np.float32)

    def stepped():
        weights, optimizer = network.initial_weights(0), whitened(network.blocks)
        gradient = np.full_like(weights, np.nan)
        for _ in range(2):
            labels = np.arange(8) % 3
            network.gradient(weights, inputs, labels, gradient, whiten=optimizer.whiten_factors)
            optimizer.step(weights, gradient)
        return weights - network.initial_weights(0), np.isnan(gradient).sum()

    by_factors, unwritten = stepped()
    monkeypatch.setattr("eddl.nn.optimizers.WORTH_KEEPING", np.inf)
    by_gradient, none = stepped()
    assert (unwritten, none) == (700 * (200 + 90), 0)
    assert np.linalg.norm(by_factors - by_gradient) < 1e-3 * np.linalg.norm(by_gradient)


def test_the_directions_are_saved_with_the_state():
    first, second = (whitened([(20, 40), (1, 20)]) for _ in range(2))
    weights, *gradients = np.random.default_rng(0).standard_normal((14, 820), np.float32)
    for gradient in gradients[:6]:
        first.step(weights, gradient.copy())
    second.load(first.state())
    resumed = weights.copy()
    for gradient in gradients[6:]:
        first.step(weights, gradient.copy())
        second.step(resumed, gradient.copy())
    assert np.array_equal(resumed, weights)
