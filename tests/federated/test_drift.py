"""`method=auto` on nodes whose rows differ."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from bench import Bench
from fault_schedules import CONFIGS, check

from eddl.algorithms.drift import Drift, effective_nodes, score_shift
from eddl.nn import ModelSettings, build_model
from eddl.node.node import Learner

AUTO = CONFIGS["auto"]


def auto(partition="by_class", method=None, rows=600, **settings):
    defaults = {"workers": 3, "epochs": 12, "hidden": [20, 20], "lr": 0.01, "step_ms": 100}
    return Bench(
        rows,
        method=AUTO["method"] | (method or {}),
        optimizer=AUTO["optimizer"],
        data={"partition": partition},
        **defaults | settings,
    )


def measured(pull, rounds=50):
    """The drift of eight nodes whose updates are noise, a common change and a pull of their own."""
    random, drift = np.random.default_rng(0), Drift(5000)
    pulls = pull * random.normal(size=(8, 5000))
    for _ in range(rounds):
        common = 10 * random.normal(size=5000) + 10
        for node, own in enumerate(pulls):
            drift.add(node, common + own + random.normal(size=5000), rows=1)
        drift.end_round()
    return drift


def test_drift_is_the_share_of_the_deviations_that_persists():
    assert measured(0).value == pytest.approx(0, abs=0.03)
    assert measured(0.5).value == pytest.approx(0.5, abs=0.03)  # 16 × 0.25 against 4 × 1
    assert measured(0.5, rounds=7).value == 0


@pytest.mark.parametrize(("value", "switches_at"), [(0.5, 0), (0.18, 0.5), (0.14, None)])
def test_more_drift_ends_the_local_steps_earlier(value, switches_at):
    drift, due = Drift(1), []
    for tenth in range(10):
        drift.value, drift.progress = value, tenth / 10
        due += [drift.progress] * drift.is_too_large
    assert next(iter(due), None) == switches_at


@pytest.mark.parametrize(("counts", "least"), [([[9, 1], [2, 8]], 0.15), ([[6, 4], [40, 60]], 0)])
def test_unequal_classes_count_as_drift_even_if_none_shows(counts, least):
    drift = Drift(1)
    drift.expect(np.array(counts))
    drift.add(1, np.zeros(1), rows=1)
    drift.end_round()
    drift.progress = 0.6
    assert (drift.value, drift.is_too_large) == (least, bool(least))


def test_the_shift_is_bayes_rule_and_nothing_for_a_typical_node():
    shares = [0.5, 0.3, 0.2, 0]
    assert np.allclose(score_shift(np.array([50, 30, 20, 0]), shares)[:3], 0, atol=1e-6)
    assert np.allclose(np.exp(score_shift(np.array([9, 0, 0, 0]), shares)), [1.9, 0.1, 0.1, 0.1])


@pytest.mark.parametrize("name", ["mlp", pytest.param("torch", marks=pytest.mark.long)])
def test_a_shift_of_the_scores_is_one_of_the_last_bias(name):
    options = {}
    if name == "torch":
        pytest.importorskip("torch")
        options = {"module": "torch.nn:Linear", "arguments": {"out_features": 3}}
    model = build_model(ModelSettings(name, **options), (5,), 3)
    weights, shift = model.initial_weights(0), np.array([1, -2, 0.5], np.float32)
    batch = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32), np.arange(6) % 3
    shifted, expected, moved = np.empty_like(weights), np.empty_like(weights), weights.copy()
    moved[-3:] += shift
    loss = model.gradient(weights, *batch, shifted, shift)
    assert loss == pytest.approx(model.gradient(moved, *batch, expected))
    np.testing.assert_allclose(shifted, expected, atol=1e-6)


def test_a_node_with_most_rows_leaves_few_to_average():
    assert effective_nodes([7] * 16) == 16
    assert effective_nodes([900, *[10] * 10]) == 1


@pytest.mark.parametrize("topology", [None, "1-2-6"])
def test_nodes_with_one_class_each_end_with_gradients_and_learn(topology):
    bench = auto("shards", workers=6, topology=topology).run()
    [event] = bench.logged("drift")
    assert event["at"] < bench.clock.now / 4 and bench.accuracy() > 0.96
    assert not bench.logged("tuned")[-1]["overlap"]


def test_it_learns_what_plain_local_steps_do_not():
    plain, adapted = (auto(method={"adapt_to_drift": each}).run() for each in (False, True))
    assert plain.accuracy() + 0.03 < adapted.accuracy()


def test_rows_that_are_divided_at_random_keep_their_local_steps():
    bench = auto("uniform", rows=6000, epochs=2, workers=8).run()
    assert not bench.logged("drift") and bench.accuracy() > 0.96


@pytest.mark.parametrize("method", [{"local_steps": 4}, {"local_epochs": 1}])
def test_a_job_that_the_user_has_sized_is_kept(method):
    bench = auto(method=method).run()
    assert bench.ledger.complete and not bench.logged("drift")


def test_without_rounds_each_row_is_trained_once_an_epoch():
    bench = auto("dirichlet", {"aggregation": "async"}, epochs=2).run()
    assert sorted(bench.positions()) == list(range(1200))


def test_a_slow_node_takes_as_many_steps_on_smaller_batches(monkeypatch):
    steps, rows, step = Counter(), [], Learner.step

    def noting(learner, weights, batch):
        steps[learner._rank] += 1
        rows.extend(batch if learner._rank == 3 else ())
        return step(learner, weights, batch)

    monkeypatch.setattr(Learner, "step", noting)
    method = {"local_steps": 4, "overlap": False}
    bench = auto("uniform", method, step_ms=[100, 100, 1000]).run()
    last = pd.DataFrame(bench.jobs).groupby("worker").samples.last()
    assert len({*steps.values()}) == 1 and last.tolist() == [46, 46, 16]
    assert sorted(rows[:200]) == sorted(rows[200:400]) == list(range(400, 600))


def test_gradients_count_by_their_nodes_rows_whatever_their_batches(monkeypatch):
    method = {"codec": "none", "outer_boost": 1, "outer_momentum": 0}
    bench = auto("dirichlet", method, step_ms=[100, 100, 1000], rounds=4)
    bench.model.drift.takes_gradients, stepped = True, []

    def measure(learner, weights, batch):
        return 0.0, np.full_like(weights, learner._rank)

    monkeypatch.setattr(Learner, "measure", measure)
    monkeypatch.setattr(bench.model.optimizer, "step", lambda _, mean: stepped.append(mean[0]))
    mean = sum(rank * len(own) for rank, own in bench.run().held.items()) / 600
    assert stepped == pytest.approx([mean] * 4)


def test_a_resumed_run_goes_on_with_gradients(train, small):
    settings = ("method=auto", "data.partition=shards", "cluster=sim", "step_ms=100", "workers=4")
    train(*small, *settings, "epochs=10").succeeds()
    events = train("resume=true", "epochs=20").succeeds().summary["events"]
    assert [each["kind"] for each in events].count("drift") == 1
    assert not [each for each in events if each["kind"] == "tuned"][-1]["overlap"]


def test_a_run_that_took_gradients_goes_on_with_pooled_rows(train, small):
    settings = ("method=auto", "data.partition=shards", "cluster=sim", "step_ms=100", "workers=4")
    rounds = train(*small, *settings, "epochs=10").succeeds().summary["rounds"]
    resumed = train("resume=true", "epochs=12", "data.partition=null").succeeds()
    assert resumed.summary["rounds"] > rounds


def test_the_steps_decay_without_an_outer_optimiser_too():
    bench, lengths = auto(method={"outer_boost": 1, "outer_momentum": 0}), []
    advance = bench.model.advance

    def noting(proposed):
        before, full = bench.model.weights, np.linalg.norm(proposed - bench.model.weights)
        advance(proposed)
        lengths.append(np.linalg.norm(bench.model.weights - before) / full)

    bench.model.advance = noting
    bench.run()
    quarter = len(lengths) // 4
    assert lengths[quarter] == pytest.approx(1, abs=1e-3) and lengths[-1] < 0.02
    assert lengths[-quarter] == pytest.approx(0.45, abs=0.1)


def test_a_node_that_comes_and_goes_does_not_make_the_others_repeat_rows(monkeypatch):
    rows, step = [], Learner.step

    def noting(learner, weights, batch):
        rows.extend(batch if learner._rank == 1 else ())
        return step(learner, weights, batch)

    monkeypatch.setattr(Learner, "step", noting)
    faults = [{"kind": "leave", "rank": 3, "at": at, "seconds": 0.3} for at in (0.3, 0.9)]
    method = {"local_steps": 4, "overlap": False}
    bench = auto("uniform", method, epochs=1, step_ms=1000, faults=faults).run()
    assert bench.logged("join") and len({*rows}) > 190


@pytest.mark.parametrize("method", ["auto", "fedavg"])
def test_resuming_with_fewer_nodes_trains_the_epochs_that_are_left(train, table, tmp_path, method):
    for rank in range(1, 5):
        pd.read_csv(table).iloc[rank::4].to_csv(tmp_path / f"{rank}.csv", index=False)
    own = ("data=file", f"data.path={tmp_path}/{{rank}}.csv", "model=mlp", "model.hidden=[8]")
    first = train(*own, f"method={method}", "cluster=sim", "step_ms=100", "workers=4", "epochs=6")
    before = first.succeeds().summary["samples_trained"]
    after = train("resume=true", "epochs=8", "workers=3").succeeds().summary
    assert (after["samples_trained"] - before) / after["train_rows"] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_it_ends_under_random_faults(seed):
    check(seed, drifts=True)
