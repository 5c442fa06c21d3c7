import numpy as np
import pytest

from eddl.errors import BadInput
from eddl.nn import OptimizerSettings, build_optimizer
from eddl.nn.arrays import BLOCK
from eddl.nn.optimizers import FLUSH_STEPS, OPTIMIZERS

every_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)


def vectors(count, size):
    return np.random.default_rng(0).standard_normal((count, size), np.float32)


@pytest.mark.parametrize(
    "settings",
    [
        OptimizerSettings("sgd"),
        OptimizerSettings("sgd", momentum=0, weight_decay=0),
        OptimizerSettings("sgd", momentum=0.5, weight_decay=0.1),
        OptimizerSettings("adam"),
        OptimizerSettings("adam", beta1=0.5, beta2=0.8, epsilon=0.1, weight_decay=0.1),
    ],
)
def test_steps_match_pytorch(settings):
    torch = pytest.importorskip("torch")
    import torch_twins

    weights, *gradients = vectors(FLUSH_STEPS + 5, BLOCK + 3)
    ours = build_optimizer(settings, 0.02, len(weights))
    parameter = torch.tensor(weights, requires_grad=True)
    theirs = torch_twins.optimizer([parameter], settings, 0.02)
    for step, gradient in enumerate(gradients):
        if step == 10:
            ours.lr = theirs.param_groups[0]["lr"] = 0.005
        parameter.grad = torch.tensor(gradient)
        theirs.step()
        ours.step(weights, gradient)
    np.testing.assert_allclose(weights, parameter.detach().numpy(), rtol=1e-5, atol=1e-5)


@every_optimizer
@pytest.mark.parametrize("size", [0, 100])
def test_a_loaded_state_continues_bit_for_bit(name, size):
    weights, *gradients = vectors(FLUSH_STEPS + 10, size)
    for vector in (weights, *gradients):
        vector[:50] *= 1e-17  # small enough that it matters at which step they are flushed
    first, second = (build_optimizer(OptimizerSettings(name), 0.01, size) for _ in range(2))
    for gradient in gradients[:5]:
        first.step(weights, gradient.copy())
    state, resumed = first.state(), weights.copy()
    for gradient in gradients[5:]:
        first.step(weights, gradient.copy())
    second.load(state)
    for gradient in gradients[5:]:
        second.step(resumed, gradient.copy())
    assert np.array_equal(resumed, weights)
    np.testing.assert_equal(second.state(), first.state())


@pytest.mark.parametrize(("name", "size"), [("adam", 4), ("sgd", 1)])
def test_the_state_of_another_optimizer_or_model_is_refused(name, size):
    state = build_optimizer(OptimizerSettings(name), 0.01, size).state()
    with pytest.raises(BadInput, match="does not fit optimizer=sgd"):
        build_optimizer(OptimizerSettings("sgd"), 0.01, 4).load(state)


@every_optimizer
@pytest.mark.parametrize("weight_decay", [0, 0.5])
def test_dead_units_do_not_decay_into_denormals(name, weight_decay):
    settings = OptimizerSettings(name, weight_decay=weight_decay, beta2=0.9)
    weights, gradient = vectors(2, 100)
    optimizer = build_optimizer(settings, 0.1, 100)
    optimizer.step(weights, gradient)
    for _ in range(2500):
        optimizer.step(weights, np.zeros_like(weights))
        values = np.abs(np.concatenate([weights, *optimizer.state().values()]))
        assert values[values > 0].min() >= np.finfo(np.float32).smallest_normal


@every_optimizer
def test_flushing_does_not_hide_a_nan(name):
    optimizer = build_optimizer(OptimizerSettings(name), 0.01, 1)
    weights = np.float32([np.nan])
    for _ in range(FLUSH_STEPS):
        optimizer.step(weights, np.zeros_like(weights))
    assert np.isnan(weights[0])
