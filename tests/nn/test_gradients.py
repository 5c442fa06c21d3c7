import numpy as np
import pytest

from eddl.nn import ModelSettings, arrays, build_model

NETWORKS = [
    ("pernet", [], (427,), 71),
    ("mlp", [], (7,), 3),
    ("mlp", [32, 13], (2, 4, 3), 2),
    ("lenet", [], (1, 28, 28), 10),
    ("lenet", [], (3, 32, 32), 10),
    ("lenet", [], (1, 12, 12), 2),
    ("lenet", [], (2, 33, 35), 4),  # odd sides: pooling drops a line and a column
    ("lenet", [], (1, 15, 40), 4),
]
SVMS = [("svm", [], (9,), 2), ("svm", [], (1, 3, 4), 5)]


def problem(name, hidden, shape, classes, rows):
    """A model, and weights away from the start, whose zeros would hide mistakes."""
    random = np.random.default_rng(0)
    model = build_model(ModelSettings(name, hidden), shape, classes)
    noise = random.standard_normal(model.size, np.float32)
    weights = model.initial_weights(0) + noise * (0.7 if name == "svm" else 0.01)
    inputs = random.random((rows, *shape), np.float32)
    return model, weights, inputs, random.integers(classes, size=rows, dtype=np.int32)


def loss_and_gradient(model, weights, inputs, labels):
    gradient = np.full_like(weights, np.nan)
    return model.gradient(weights, inputs, labels, gradient), gradient


@pytest.mark.parametrize("case", NETWORKS + SVMS, ids=str)
def test_gradient_matches_finite_differences(case):
    model, weights, *batch = problem(*case, rows=3)
    _, gradient = loss_and_gradient(model, weights, *batch)
    # Spans that double from each end of the buffer, so that small layers are probed alone.
    # In float32, the steepest weight of a span is the one whose slope can be measured.
    cuts = 2 ** np.arange(int(np.log2(model.size)))
    for span in np.split(np.arange(model.size), np.union1d(cuts, model.size - cuts)):
        index = span[np.abs(gradient[span]).argmax()]
        nudge = np.zeros_like(weights)
        nudge[index] = 3e-4
        above, _ = loss_and_gradient(model, weights + nudge, *batch)
        below, _ = loss_and_gradient(model, weights - nudge, *batch)
        # A nudge crosses a few kinks of ReLU and pooling. The comparison with PyTorch is tight.
        assert gradient[index] == pytest.approx((above - below) / 6e-4, rel=0.04, abs=3e-3)


def assert_matches_pytorch(case, model, weights, inputs, labels):
    torch = pytest.importorskip("torch")
    from torch_twins import dense, lenet, load, pernet

    name, hidden, shape, classes = case
    published = {"pernet": pernet, "lenet": lenet}
    twin = dense(shape, hidden, classes) if name == "mlp" else published[name](shape, classes)
    load(twin, weights)
    scores = twin(torch.tensor(inputs))
    expected = torch.nn.functional.cross_entropy(scores, torch.tensor(labels).long())
    expected.backward()
    expected_gradient = torch.cat([parameter.grad.flatten() for parameter in twin.parameters()])

    loss, gradient = loss_and_gradient(model, weights, inputs, labels)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for ours, theirs in [
        (gradient, expected_gradient),
        (model.scores(weights, inputs), scores),
        (model.probabilities(weights, inputs), scores.softmax(1)),
    ]:
        np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("strips", [False, True], ids=["whole", "strips"])
@pytest.mark.parametrize("rows", [1, 16, 21])
@pytest.mark.parametrize("case", NETWORKS, ids=str)
def test_network_matches_pytorch(case, rows, strips, monkeypatch):
    monkeypatch.setattr(arrays, "strips_pay", lambda: strips)
    assert_matches_pytorch(case, *problem(*case, rows))


def test_a_tie_in_pooling_passes_the_gradient_on_once():
    """On a blank background, as in MNIST, all four values of a window are equal."""
    case = ("lenet", [], (1, 28, 28), 10)
    model, weights, inputs, labels = problem(*case, rows=4)
    inputs[:, :, :16] = 0
    weights[150:156] = 0.1  # the first biases, so that ReLU lets the background through
    assert_matches_pytorch(case, model, weights, inputs, labels)


@pytest.mark.parametrize("case", SVMS, ids=str)
def test_svm_matches_its_formula_in_pytorch(case):
    torch = pytest.importorskip("torch")
    model, weights, inputs, labels = problem(*case, rows=40)
    classes = case[-1]
    w = torch.tensor(weights, requires_grad=True)
    x = torch.tensor(inputs).flatten(1)
    y = 2 * torch.eye(classes)[labels] - 1
    y = y[:, 1:] if classes == 2 else y
    m = (1 - y * (x @ w.view(-1, x.shape[1]).T)).relu()
    assert 0 < m.count_nonzero() < m.numel()
    expected = 0.1 / 2 * w.square().sum() + m.square().sum() / (2 * len(x))
    expected.backward()

    loss, gradient = loss_and_gradient(model, weights, inputs, labels)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(gradient, w.grad.numpy(), rtol=1e-4, atol=1e-6)


def test_a_confident_mistake_has_its_full_loss_and_no_denormal_gradient():
    model = build_model(ModelSettings("mlp"), (1,), 3)
    weights = np.array([1000, 905, 0, 0, 0, 0], np.float32)
    loss, gradient = loss_and_gradient(model, weights, np.ones((1, 1), np.float32), np.int32([2]))
    assert loss == 1000
    np.testing.assert_allclose(gradient, [1, 0, -1, 1, 0, -1], atol=1e-12)
    assert np.abs(gradient).min() > np.finfo(np.float32).smallest_normal
