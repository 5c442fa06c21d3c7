"""What training computes, whatever the number of ranks."""

import hashlib

import numpy as np
import pytest
from launching import FOREVER, WHEEL
from small_table import TRAIN_ROWS

from eddl.data import DataSettings
from eddl.data.load import load_dataset
from eddl.nn import ModelSettings, build_model


def one_process(dataset, model, optimizer, batch_size, epochs, seed):
    """Textbook minibatch descent, which shares only the network with the product."""
    network = build_model(model, dataset.schema.shape, len(dataset.schema.classes))
    weights = network.initial_weights(seed).astype(np.float64)
    gradient = np.empty(network.size, np.float32)
    first_moment = second_moment = steps = 0
    for epoch in range(epochs):
        order = np.random.default_rng([seed, epoch]).permutation(len(dataset.train))
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            inputs = dataset.schema.inputs(dataset.train, batch)
            labels = dataset.train.labels[batch]
            network.gradient(weights.astype(np.float32), inputs, labels, gradient)
            slope = gradient + 0.0005 * weights
            steps += 1
            if optimizer == "sgd":
                first_moment = 0.9 * first_moment + slope
                weights -= 0.01 * first_moment
            else:
                first_moment = 0.9 * first_moment + 0.1 * slope
                second_moment = 0.999 * second_moment + 0.001 * slope**2
                spread = np.sqrt(second_moment / (1 - 0.999**steps)) + 1e-8
                weights -= 0.001 * first_moment / (1 - 0.9**steps) / spread
    return weights, weights - network.initial_weights(seed)


def assert_as_one_process(run, dataset, model, optimizer, batch_size, epochs, seed=0):
    expected, moved = one_process(dataset, model, optimizer, batch_size, epochs, seed)
    assert np.linalg.norm(run.weights - expected) < 1e-3 * np.linalg.norm(moved)


@pytest.fixture(scope="module")
def problem(table):
    return load_dataset(DataSettings("file", str(table))), ModelSettings("mlp", [128, 64])


@pytest.mark.parametrize(("workers", "optimizer"), [(3, "sgd"), (8, "adam"), (16, "sgd")])
def test_sync_is_one_process_on_the_n_fold_batch(train, small, problem, workers, optimizer):
    # 300 rows in batches of 7 end each epoch on a short round with a short batch.
    settings = (f"workers={workers}", f"optimizer={optimizer}", "batch_size=7", "seed=5")
    run = train(*small, *settings, "epochs=3").succeeds()
    assert_as_one_process(run, *problem, optimizer, 7 * workers, epochs=3, seed=5)


def test_a_single_rank_trains_alone(train, small, problem):
    run = train(*small, "epochs=2", under=WHEEL.mpirun(1)).succeeds()
    assert_as_one_process(run, *problem, "sgd", 16, epochs=2)
    assert run.summary["leader_bytes"] == 0


@pytest.mark.parametrize("method", ["sync", "ssp"])
def test_more_workers_than_batches(train, small, method):
    run = train(*small, f"method={method}", "workers=3", "batch_size=200", "epochs=1").succeeds()
    assert sorted(run.summary["jobs_per_worker"]) == [0, 1, 1]
    assert sorted(run.table("jobs")["samples"]) == [100, 200]


@pytest.mark.parametrize("dispatch", ["dynamic", "static"])
@pytest.mark.parametrize("method", ["sync", "async", "ssp"])
def test_each_entry_is_trained_once_an_epoch(train, small, method, dispatch):
    settings = (f"method={method}", f"dispatch={dispatch}", "step_ms=[10,10,100]", "epochs=3")
    run = train(*small, *settings, under=WHEEL.mpirun(4)).succeeds()
    jobs, summary = run.table("jobs"), run.summary
    starts, stops = jobs["position"], jobs["position"] + jobs["samples"]
    trained = np.concatenate([np.arange(*span) for span in zip(starts, stops, strict=True)])
    assert sorted(trained) == list(range(3 * TRAIN_ROWS))
    assert (starts // TRAIN_ROWS == (stops - 1) // TRAIN_ROWS).all()
    assert summary["samples_trained"] == 3 * summary["train_rows"] == 3 * TRAIN_ROWS
    assert summary["jobs_per_worker"] == np.bincount(jobs["worker"])[1:].tolist()
    assert dispatch == "dynamic" or summary["jobs_per_worker"] == [19, 19, 19]
    assert jobs["staleness"].any() == (method != "sync")
    if method == "sync":  # a round's jobs share their time, and an epoch has 7 rounds
        assert len(set(jobs["applied_at"])) == 3 * 7
    assert (jobs["compute_seconds"] > 0).all() and (jobs["sync_seconds"] > 0).all()
    assert summary["accuracy"] > 0.8


def test_pernet_at_its_real_size(train):
    run = train("epochs=1", under=WHEEL.mpirun(4)).succeeds()
    summary = run.summary
    assert (summary["parameters"], summary["train_rows"]) == (720_967, 6656)
    # Each of 52 jobs moves the model down and up, and little else.
    assert 1 < summary["leader_bytes"] / (52 * 2 * 4 * 720_967) < 1.001
    assert summary["weights_sha256"] == hashlib.sha256(run.weights.tobytes()).hexdigest()
    assert max(rank["peak_memory_mb"] for rank in summary["ranks"][1:]) <= 100
    assert summary["data"]["synthetic"] and "Finished on synthetic data" in run.stdout
    dataset = load_dataset(DataSettings())
    expected, moved = one_process(dataset, ModelSettings(), "sgd", 3 * 128, epochs=1, seed=0)
    # Among this many ReLUs, rounding tips a few over.
    assert np.linalg.norm(run.weights - expected) < 0.02 * np.linalg.norm(moved)


def test_target_accuracy_ends_the_run_at_the_first_model_that_reaches_it(train, small):
    run = train(*small, FOREVER, "lr=0.002", "target_accuracy=0.85").succeeds()
    summary, curve = run.summary, run.table("curve")
    assert len(curve["accuracy"]) > 1 and (curve["accuracy"][:-1] < 0.85).all()
    assert summary["accuracy"] == curve["accuracy"][-1] >= 0.85
    assert summary["seconds_to_target"] == summary["train_seconds"] == curve["seconds"][-1]
    assert summary["samples_trained"] == curve["samples"][-1] == run.table("jobs")["samples"].sum()


def test_a_target_that_is_never_reached(train, small):
    run = train(*small, "epochs=1", "lr=1e-6", "target_accuracy=0.99", "workers=0").succeeds()
    assert run.summary["seconds_to_target"] is None
    assert "not reached" in run.stdout


@pytest.mark.long
def test_naticusdroid_reaches_96_percent(train, real_data):
    path = real_data / "permissions" / "naticusdroid.csv.gz"
    run = train("data=file", f"data.path={path}", "epochs=10", under=WHEEL.mpirun(5)).succeeds()
    assert run.summary["accuracy"] >= 0.96
