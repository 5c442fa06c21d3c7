"""A user's own Dataset, loss, metrics, frozen weights and state dicts."""

import os
import re

import h5py
import numpy as np
import pytest
from launching import Results

import eddl
from eddl import BadInput

pytestmark = [pytest.mark.long, pytest.mark.needs_64_bit]

POINTS = ("data.loader=own_tasks:points", "batch_size=16", "epochs=3", "lr=0.05")
FROZEN = (*POINTS, "model=torch", "model.module=own_tasks:Frozen")
CHANGING = 2 * 50 + 50 * 2 + 2 + 2 * 50  # batch norm's and the head's weights, and the statistics


@pytest.fixture(autouse=True)
def torch():
    return pytest.importorskip("torch")


def module(name):
    return "model=torch", f"model.module=own_tasks:{name}"


def test_only_the_items_that_are_needed_are_read(simulated):
    import own_tasks

    own_tasks.READS.clear()
    simulated(*POINTS, "model=mlp", "data.loader_options.count=2000000", "stop_after_jobs=2")
    assert 64 < len(own_tasks.READS) < 400


@pytest.mark.parametrize(
    "more",
    [(), ("data.partition=dirichlet", "data.alpha=5"), ("data.loader=own_tasks:own_points",)],
    ids=["all", "divided", "own"],
)
def test_each_rank_reads_its_dataset_and_augments_as_the_simulator_does(train, more):
    jitter = () if "own_points" in "".join(more) else ("data.loader_options.jitter=0.5",)
    settings = (*POINTS, *module("linear"), *jitter, *more)
    real, simulated = (train(*settings, f"cluster={c}", out=c).succeeds() for c in ("local", "sim"))
    np.testing.assert_allclose(real.weights, simulated.weights, atol=1e-5)
    assert real.summary["accuracy"] > 0.9


@pytest.mark.parametrize("method", ["auto", "fedavg", "edgegossip", "adaptive_tau"])
def test_a_dataset_under_other_methods(simulated, method):
    more = {"edgegossip": "step_ms=[10,90]", "adaptive_tau": "method.budget_seconds=1"}
    run = simulated(*POINTS[:2], "model=mlp", f"method={method}", more.get(method, "seed=0"))
    assert Results(run).summary["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", "raised FileNotFoundError.*absent.wav"),
        ("shape", r"has an input of the shape \(1, 3\), and that of item 0 has \(2, 3\)"),
        ("infinite", "has something other than finite numbers in its input"),
        ("dict", "is not a pair"),
        ("class", "has a target outside its 2 classes"),
    ],
)
def test_a_bad_item_is_named(train, fault, cause):
    cluster = "local" if fault == "raises" else "sim"
    run = train(*POINTS, "model=mlp", f"data.loader_options.fault={fault}", f"cluster={cluster}")
    assert run.wait() and re.search(
        f"Item 17 of the Dataset of data.loader=own_tasks:points .*{cause}", run.stderr
    )
    assert run.stderr.count("eddl: ") == 1


def test_a_loss_and_metrics_of_the_user_s(simulated):
    own = ("model.loss=own_tasks:logistic", "model.metrics=own_tasks:counts")
    results = eddl.Results(simulated(*POINTS, *module("one_logit"), *own))
    metrics = results.summary["metrics"]
    assert (
        metrics["rows"] == 60
        and metrics["right"] == pytest.approx(results.accuracy)
        and results.accuracy > 0.9
    )
    assert results.model("own_tasks:one_logit").predict(np.full((1, 2, 3), 2.0)).predicted == ["1"]


def test_it_is_the_user_s_loss_that_trains(simulated):
    usual = (
        "data.loader=own_tasks:pairs",
        "data.task=regression",
        *module("linear"),
        "batch_size=16",
        "epochs=30",
    )
    plain, same, other = (
        Results(simulated(*usual, f"model.loss={loss}"))
        for loss in ("null", "torch.nn:MSELoss", "torch.nn:L1Loss")
    )
    assert np.array_equal(plain.weights, same.weights) and not np.allclose(
        plain.weights, other.weights
    )
    assert plain.summary["metrics"]["r2"] > 0.99


@pytest.mark.parametrize(
    ("loss", "what"), [("unreduced", r"a tensor of shape \(2,\)"), ("number", "float")]
)
def test_a_loss_that_is_no_scalar(simulated, loss, what):
    with pytest.raises(
        BadInput, match=f"model.loss=own_tasks:{loss} returned {what}, not a scalar"
    ):
        simulated(*POINTS, *module("linear"), f"model.loss=own_tasks:{loss}")


def test_whole_numbers_reach_an_embedding_as_tokens_and_attention_exports(train, tmp_path):
    import onnxruntime
    import own_tasks

    settings = (
        "data.loader=own_tasks:sentences",
        "optimizer=adamw",
        "lr=0.02",
        "batch_size=16",
        "epochs=4",
    )
    run = train(*settings, *module("Reader")).succeeds()
    assert run.summary["accuracy"] > 0.95
    model, tokens = eddl.Classifier(run.path, "own_tasks:Reader"), own_tasks.sentences()[0][:7]
    model.export(tmp_path / "model.onnx")
    [outputs] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"features": tokens}
    )
    np.testing.assert_allclose(outputs, model.predict(tokens).probabilities, atol=1e-5)
    with pytest.raises(BadInput, match="IndexError"):
        model.predict(tokens + 1000)


@pytest.mark.parametrize("is_seeded", [True, False])
def test_frozen_weights_travel_at_most_once_and_are_stored_once(train, is_seeded):
    settings = (*FROZEN, f"model.arguments.is_seeded={is_seeded}")
    run = train(*settings).succeeds()
    summary, jobs = run.summary, sum(run.summary["jobs_per_worker"])
    assert summary["parameters"] == CHANGING and summary["accuracy"] > 0.9
    assert summary["leader_bytes"] < 1.3 * jobs * 2 * 4 * CHANGING
    assert summary["constant_bytes_sent"] == (0 if is_seeded else 4 * 400 * 6)
    assert (
        (run.path / "checkpoint.h5").stat().st_size
        < 40_000
        < 80_000
        < (run.path / "constants.h5").stat().st_size
    )
    with h5py.File(run.path / "model.h5") as file:
        frozen = file["constants/body.1.weight"][...]
    more = train(*settings, "resume=true", "epochs=4", "cluster=sim").succeeds()
    with h5py.File(more.path / "model.h5") as file:
        assert np.array_equal(file["constants/body.1.weight"], frozen)
    (run.path / "constants.h5").unlink()
    again = train(*settings, "resume=true", "epochs=5", "cluster=sim")
    assert again.wait() == (0 if is_seeded else 2)


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
def test_a_state_dict_goes_in_and_comes_out(simulated, tmp_path, torch, suffix):
    import own_tasks
    from safetensors.torch import load_file, save_file

    given, path = own_tasks.Frozen(6, 1000).state_dict(), tmp_path / f"given{suffix}"
    if suffix == ".pt":
        torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in given.items()}}, path)
    else:
        save_file(given, path)
    results = eddl.Results(simulated(*FROZEN, f"init={path}"))
    assert "nothing that fits 'head.weight', 'head.bias'" in results.summary["data"]["notes"][-1]
    model = results.model("own_tasks:Frozen")
    model.export(tmp_path / "trained.safetensors")
    trained, inputs = own_tasks.Frozen(6, 2).eval(), torch.randn(5, 2, 3)
    trained.load_state_dict(load_file(tmp_path / "trained.safetensors"))
    assert torch.equal(trained.body[1].weight, given["body.1.weight"])
    expected = trained(inputs).softmax(1).detach()
    np.testing.assert_allclose(model.predict(inputs.numpy()).probabilities, expected, atol=1e-6)


def test_a_numpy_model_has_a_state_dict_too(simulated, small, tmp_path, torch):
    from safetensors.torch import save_file

    nn = torch.nn
    twin = nn.Sequential(
        nn.Linear(12, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 3)
    )
    save_file(twin.state_dict(), tmp_path / "twin.safetensors")
    run = simulated(*small, f"init={tmp_path / 'twin.safetensors'}", "epochs=1", "lr=1e-12")
    expected = nn.utils.parameters_to_vector(twin.parameters()).detach()
    np.testing.assert_allclose(Results(run).weights, expected, atol=1e-8)
    eddl.Classifier(run).export(tmp_path / "own.safetensors")
    again = simulated(*small, f"init={tmp_path / 'own.safetensors'}", "epochs=1", "lr=1e-12")
    np.testing.assert_allclose(Results(again).weights, expected, atol=1e-8)


class Planted:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_a_file_with_code_in_it_runs_none_and_one_that_does_not_fit_is_named(
    simulated, tmp_path, torch
):
    torch.save({"head.weight": Planted(str(tmp_path / "ran"))}, tmp_path / "code.pt")
    with pytest.raises(BadInput, match="without running code"):
        simulated(*FROZEN, f"init={tmp_path / 'code.pt'}")
    assert not (tmp_path / "ran").exists()
    torch.save({"other": torch.ones(3)}, tmp_path / "other.pt")
    with pytest.raises(BadInput, match=r"No tensor of .* fits the model"):
        simulated(*FROZEN, f"init={tmp_path / 'other.pt'}")


@pytest.mark.parametrize(
    ("loader", "name", "loss"),
    [
        ("points", "one_logit", "torch.nn:BCEWithLogitsLoss"),
        ("flags", "three_logits", "torch.nn:BCEWithLogitsLoss"),
        ("padded", "lookup", "null"),
    ],
)
def test_targets_as_pytorch_s_own_losses_take_them(simulated, loader, name, loss):
    settings = (f"data.loader=own_tasks:{loader}", *module(name), f"model.loss={loss}")
    results = eddl.Results(simulated(*settings, "batch_size=16", "lr=0.3"))
    assert results.accuracy > 0.95
    assert results.curve.accuracy.iloc[-1] == pytest.approx(results.accuracy)
