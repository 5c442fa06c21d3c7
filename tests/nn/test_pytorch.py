"""model=torch."""

import numpy as np
import pytest
from launching import Results

from eddl.cli.compose import configure
from eddl.config import Config
from eddl.errors import BadInput
from eddl.nn import ModelSettings, build_model
from eddl.nn.noise import seed_generators, step_seed
from eddl.runtimes.sim.simulation import simulate

torch = pytest.importorskip("torch")

NETS = """
import numpy as np
import torch
from torch import nn

class Shuffled(nn.Linear):
    def __init__(self, in_features, num_classes):
        super().__init__(in_features, num_classes)
        unseeded = np.random.default_rng()
        self.register_buffer("order", torch.tensor(unseeded.permutation(in_features)))
        self.weight.data = torch.tensor(unseeded.normal(0, 0.1, self.weight.shape))
        self.signs = torch.tensor(np.random.choice([-1.0, 1.0], in_features)).float()

    def forward(self, inputs):
        return super().forward(inputs[:, self.order] * self.signs)

def dropping(in_features, num_classes):
    return nn.Sequential(nn.Linear(in_features, 64), nn.Dropout(), nn.Linear(64, num_classes))

def normed(in_features, num_classes, width=16):
    first = [nn.Linear(in_features, width), nn.BatchNorm1d(width), nn.ReLU()]
    return nn.Sequential(*first, nn.LazyLinear(num_classes))

def masked(in_features, num_classes):
    layer = nn.Linear(in_features, num_classes)
    layer.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(3))
    return layer
"""


@pytest.fixture(autouse=True)
def nets(tmp_path, monkeypatch):
    (tmp_path / "own_nets.py").write_text(NETS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_steps_match_pytorch_s_own_with_the_batch_statistics():
    import own_nets

    config = Config(model=ModelSettings("torch", module="own_nets:normed"), lr=0.1)
    network = build_model(config.model, (5,), 3)
    model, random = config.build_global_model(network), np.random.default_rng(0)
    torch.manual_seed(0)
    twin = own_nets.normed(5, 3).eval()
    twin(torch.zeros(2, 5))
    optimizer = torch.optim.SGD(twin.train().parameters(), 0.1, 0.9, weight_decay=0.0005)
    for _ in range(5):
        inputs, labels = 2 + random.normal(size=(8, 5)).astype("f4"), random.integers(3, size=8)
        gradient = np.empty_like(model.weights)
        network.gradient(model.weights, inputs, labels.astype("i4"), gradient)
        model.optimizer.step(model.weights, gradient)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            twin(torch.tensor(inputs)), torch.tensor(labels)
        ).backward()
        optimizer.step()
    np.testing.assert_allclose(model.weights[-16:], twin[1].running_var, rtol=1e-4)
    expected = twin.eval()(torch.tensor(inputs)).detach()
    np.testing.assert_allclose(network.scores(model.weights, inputs), expected, atol=1e-4)


@pytest.mark.parametrize(
    "method",
    ["sync", "async", "ssp", "lrs topology=1-2-4", "auto", "adaptive_tau", "gosgd", "edgegossip"],
)
def test_every_method_trains_the_buffers_too(table, tmp_path, method):
    settings = f"method={method} workers=4 cluster=sim step_ms=1000 batch_size=16 out=run epochs=15"
    own = ("model=torch", "model.module=own_nets:normed", "model.arguments.width=32")
    assert simulate(configure([*settings.split(), *own, "data=file", f"data.path={table}"])) == 0
    run = Results(tmp_path / "run")
    weights, (mean, variance) = run.weights, run.weights[-64:].reshape(2, 32)
    assert run.summary["accuracy"] > 0.8
    # The scaled features have a deviation of 1/2, so the variances are far below their first 1.
    assert variance.min() > 0 and variance.max() < 0.6
    np.testing.assert_allclose(mean, weights[12 * 32 : 13 * 32], atol=0.15)


def test_it_trains_under_mpi(train, table):
    own = ("model=torch", "model.module=own_nets:normed", "batch_size=16")
    assert train(*own, "data=file", f"data.path={table}").succeeds().summary["accuracy"] > 0.8


def test_all_ranks_and_the_saved_model_agree_on_what_a_module_drew(train, table, eddl):
    own = ("model=torch", "model.module=own_nets:Shuffled", "batch_size=16", "method.codec=int8")
    first = train(*own, "data=file", f"data.path={table}", "epochs=3").succeeds().summary
    assert first["accuracy"] > 0.8 and first["first_weights_sent"]
    run = train("resume=true", "epochs=4", "cluster=sim", "lr=1e-9").succeeds()
    assert run.summary["accuracy"] == pytest.approx(first["accuracy"], abs=0.03)
    scored = eddl.json("evaluate", run.path, table, "--module", "own_nets:Shuffled")
    assert scored["metrics"]["accuracy"] > 0.8


def test_building_a_module_leaves_the_caller_s_random_numbers_alone():
    def draws(between):
        torch.manual_seed(5)
        np.random.seed(5)
        between()
        return torch.rand(1).item(), np.random.rand()

    settings = ModelSettings("torch", module="own_nets:Shuffled")
    assert draws(lambda: build_model(settings, (5,), 3)) == draws(lambda: None)


def test_dropout_follows_the_seed_and_differs_between_workers_and_steps():
    network = build_model(ModelSettings("torch", module="own_nets:dropping"), (5,), 3)
    first = network.initial_weights(0)

    def mask(weights, batch, seed):
        gradient = np.empty_like(weights)
        seed_generators(step_seed(weights, np.int32([batch]), seed))
        network.gradient(weights, np.ones((1, 5), np.float32), np.int32([0]), gradient)
        return (gradient[: 64 * 5 : 5] != 0).tobytes()

    masks = [mask(first, 0, 0), mask(first, 1, 0), mask(first, 0, 1), mask(2 * first, 0, 0)]
    assert len(set(masks)) == 4 and mask(first, 0, 0) == masks[0]


def test_with_dropout_real_ranks_give_the_weights_of_a_resumed_simulation(train, table):
    own = ("model=torch", "model.module=own_nets:dropping", "data=file", f"data.path={table}")
    real = train(*own, "epochs=2", "threads=1", out="real").succeeds()
    for more in ((*own, "epochs=1"), ("resume=true", "epochs=2")):
        assert simulate(configure([*more, "cluster=sim", "out=sim"])) == 0
    np.testing.assert_array_equal(real.weights, Results(real.path.with_name("sim")).weights)


@pytest.mark.parametrize("name", ["alexnet", "squeezenet", "mobilenet_v2"])
def test_the_paper_s_networks_fit_cifar_10(name):
    network = build_model(ModelSettings(name, module=f"eddl.nn.zoo:{name}"), (3, 32, 32), 10)
    weights, inputs = (
        network.initial_weights(0),
        np.random.default_rng(0).random((2, 3, 32, 32), "f4"),
    )
    gradient = np.zeros_like(weights)
    assert 1 < network.gradient(weights, inputs, np.int32([0, 1]), gradient) < 5
    assert gradient[:100].any() and network.scores(weights, inputs).shape == (2, 10)


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        (None, {}, "needs a module"),
        ("absent:Net", {}, "cannot be imported"),
        ("own_nets:Absent", {}, "cannot be imported"),
        ("own_nets:normed", {"depth": 2}, "unexpected keyword argument 'depth'"),
        ("own_nets:normed", {"in_features": 4}, r"entries of shape \(5,\)"),
        ("own_nets:normed", {"num_classes": 7}, "the data has 3 classes"),
        ("builtins:dict", {}, "cannot be imported|gives no module"),
    ],
)
def test_a_module_that_does_not_fit(module, arguments, message):
    with pytest.raises(BadInput, match=message):
        build_model(ModelSettings("torch", module=module, arguments=arguments), (5,), 3)


def test_a_mask_of_infinities_stays_out_of_the_weights():
    network = build_model(ModelSettings("torch", module="own_nets:masked"), (5,), 3)
    weights, gradient = network.initial_weights(0), np.empty(network.size, np.float32)
    network.gradient(weights, np.ones((4, 5), np.float32), np.zeros(4, np.int32), gradient)
    assert network.size == 18 and np.isfinite(gradient).all()
