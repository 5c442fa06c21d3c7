import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from eddl.errors import BadInput
from eddl.nn import ModelSettings, OptimizerSettings, build_model, build_optimizer

CASES = {
    "pernet": (ModelSettings("pernet"), (427,), 71),
    "lenet": (ModelSettings("lenet"), (1, 28, 28), 10),
    "mlp": (ModelSettings("mlp", [256]), (3, 16, 16), 10),
    "svm": (ModelSettings("svm"), (1, 28, 28), 100),
    "binary svm": (ModelSettings("svm"), (784,), 2),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def batch(case, rows):
    _, shape, classes = case
    random = np.random.default_rng(rows)
    inputs = random.random((rows, *shape), np.float32)
    return inputs, random.integers(classes, size=rows, dtype=np.int32)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def some_weights(model):
    return model.initial_weights(0) + np.random.default_rng(0).random(model.size, np.float32) / 999


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "shape", "classes", "size"),
    [
        ("pernet", (427,), 71, 720_967),
        ("lenet", (1, 28, 28), 10, 61_706),
        ("lenet", (3, 32, 32), 10, 62_006),
        ("svm", (1, 28, 28), 2, 784),
        ("svm", (1, 28, 28), 10, 7_840),
    ],
)
def test_size(name, shape, classes, size):
    model = build_model(ModelSettings(name), shape, classes)
    weights = model.initial_weights(0)
    assert (model.size, weights.shape, weights.dtype) == (size, (size,), np.float32)


def test_the_seed_decides_the_start(case):
    first, again, other = (build_model(*case).initial_weights(seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not first.any() if case[0].name == "svm" else not np.array_equal(first, other)


def test_earlier_calls_leave_no_trace_and_arguments_are_only_read(case):
    used = build_model(*case)
    for rows in (5, 1, 33, 2, 33, 16):
        weights = read_only(some_weights(used) * (1 + rows / 100))
        inputs, labels = map(read_only, batch(case, rows))
        ours, fresh = np.full((2, used.size), np.nan, np.float32)
        loss = used.gradient(weights, inputs, labels, ours)
        assert loss == build_model(*case).gradient(weights, inputs, labels, fresh)
        assert np.array_equal(ours, fresh)
        used.scores(np.full_like(weights, np.nan), inputs)


def test_a_row_scores_the_same_in_any_batch(case):
    model = build_model(*case)
    weights = some_weights(model)
    inputs, _ = batch(case, 300)
    scores = model.scores(weights, inputs)
    assert (scores.shape, scores.dtype) == ((300, case[2]), np.float32)
    for row in (0, 127, 128, 299):
        alone = model.scores(weights, inputs[row : row + 1])
        np.testing.assert_allclose(alone[0], scores[row], rtol=1e-4, atol=1e-4)
    probabilities = model.probabilities(weights, inputs)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert np.array_equal(probabilities.argmax(axis=1), scores.argmax(axis=1))


def test_it_learns(case):
    model = build_model(*case)
    weights = model.initial_weights(0)
    gradient = np.empty_like(weights)
    optimizer = build_optimizer(OptimizerSettings(), 0.003, model.size)
    inputs, _ = batch(case, 4)
    inputs -= 0.5
    labels = np.int32([0, 1, 1, 0])
    for _ in range(40):
        model.gradient(weights, inputs, labels, gradient)
        optimizer.step(weights, gradient)
    assert np.array_equal(model.scores(weights, inputs).argmax(axis=1), labels)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", ["weights", "inputs"])
def test_a_non_finite_value_shows_in_the_loss(case, place, poison):
    model = build_model(*case)
    weights = some_weights(model)
    inputs, labels = batch(case, 1)
    inputs.flat[0] = 0
    {"weights": weights, "inputs": inputs}[place].flat[0] = poison
    with np.errstate(all="ignore"):
        assert not np.isfinite(model.gradient(weights, inputs, labels, np.empty_like(weights)))


def test_building_allocates_nothing_large(case):
    assert peak_bytes(lambda: build_model(*case)) < 20_000


@pytest.mark.parametrize("optimizer_name", ["sgd", "adam"])
def test_a_steady_step_allocates_nothing_large(case, optimizer_name):
    model = build_model(*case)
    weights = model.initial_weights(0)
    gradient = np.empty_like(weights)
    optimizer = build_optimizer(OptimizerSettings(optimizer_name), 0.001, model.size)
    inputs, labels = batch(case, 256)

    def steps():
        for rows in (256, 128, 7):
            model.gradient(weights, inputs[:rows], labels[:rows], gradient)
            optimizer.step(weights, gradient)

    steps()
    # NumPy's own buffers for casts and strided operands take up to 64 KiB each.
    assert peak_bytes(steps) < 200_000


def test_scoring_many_rows_takes_little_memory():
    model = build_model(*CASES["lenet"])
    weights = model.initial_weights(0)
    inputs, _ = batch(CASES["lenet"], 2000)
    assert peak_bytes(lambda: model.scores(weights, inputs)) < 10_000_000


@pytest.mark.parametrize(
    ("name", "shape", "classes", "message"),
    [
        ("lenet", (86,), 2, "needs images, but the data is a table of 86 features"),
        ("lenet", (1, 28, 11), 2, "at least 12×12 pixels, but these are 28×11"),
        ("pernet", (86,), 1, "at least 2 classes"),
        ("svm", (0,), 2, "at least 1 feature"),
    ],
)
def test_a_model_that_does_not_fit_the_data(name, shape, classes, message):
    with pytest.raises(BadInput, match=message):
        build_model(ModelSettings(name), shape, classes)


def test_importing_needs_only_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import eddl.nn
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(imported) - {"numpy"} == {"eddl"}


@pytest.mark.parametrize("name", ["pernet", "lenet", "mlp"])
def test_first_weights_can_be_spread_as_in_pytorch(name):
    settings = ModelSettings(name, [40], first_weights="pytorch")
    model = build_model(settings, (1, 28, 28), 10)
    weights = model.initial_weights(0)
    for layer, span in model.layers:
        kernel, bias = layer.split(weights[span])
        scaled = weights[span] * np.sqrt(kernel[0].size)
        assert abs(scaled).max() <= 1 and bias.all()
        assert scaled.std() == pytest.approx(3**-0.5, rel=0.1)


def test_lenet_without_padding_is_that_of_niid_bench():
    assert build_model(ModelSettings("lenet", padding=False), (1, 28, 28), 10).size == 44_426
