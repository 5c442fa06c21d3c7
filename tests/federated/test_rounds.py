"""Rounds, local epochs, sampling, and the partitions that federated experiments use."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from bench import Bench

from eddl import BadInput, Results
from eddl.cli.compose import configure
from eddl.data import DataSettings
from eddl.data.partition import divide
from eddl.data.shards import load_all
from eddl.errors import Diverged


@pytest.fixture
def run(simulated, small):
    common = (*small, "model.hidden=[8]", "step_ms=100", "workers=4")
    return lambda settings: Results(simulated(*common, *settings.split()))


def test_a_local_epoch_holds_each_row_once_and_ends_with_its_short_batch(federation):
    run = federation("method=fedavg")
    for rank, _, batches in (job for jobs in run.rounds.values() for job in jobs):
        rows, half = len(run.held[rank]), len(batches) // 2
        first, second = np.concatenate(batches[:half]), np.concatenate(batches[half:])
        assert sorted(first) == sorted(second) == list(range(rows))
        assert half == -(-rows // 8) and not np.array_equal(first, second)


def test_each_round_samples_anew_and_every_node_has_the_same_chance():
    method = {"local_epochs": 1, "fraction": 0.2}
    bench = Bench(40, method=method, workers=10, rounds=300, hidden=[2]).run()
    rounds = pd.DataFrame(bench.jobs).groupby("applied_at").worker.agg(frozenset)
    assert len(rounds) == 300 and set(rounds.map(len)) == {2} and rounds.nunique() > 40
    assert all(35 < count < 85 for count in Counter(job.worker for job in bench.jobs).values())


def test_fedbuff_waits_for_no_slow_node_and_keeps_only_its_fraction_at_work(run):
    paces = "step_ms=[100,100,100,10000] method=fedbuff method.aggregation_options.buffer=2"
    assert run(f"{paces} rounds=10").summary["jobs_per_worker"][3] == 0
    jobs = run(f"{paces} rounds=10 method.fraction=0.5").jobs
    begun = jobs.issued_at.to_numpy()
    at_work = (begun[:, None] >= begun) & (begun[:, None] < begun + jobs.compute_seconds.to_numpy())
    assert at_work.sum(axis=1).max() == 2


@pytest.mark.parametrize(
    "method",
    [
        "sync",
        "sync leader=auto net.mbps=[1,100,100,100,100]",
        "auto",
        "adaptive_tau",
        "fedbuff method.aggregation_options.buffer=1",
        "fedavg topology=1-2-4",
    ],
)
def test_a_run_ends_after_its_rounds_however_many_epochs_they_take(run, method):
    rounds = 3 if method == "adaptive_tau" else 70
    summary = run(f"method={method} rounds={rounds}").summary
    assert (summary["status"], summary["rounds"]) == ("finished", rounds)


def test_a_method_without_rounds_says_so(run):
    summary = run("method=async rounds=3").summary
    assert summary["rounds"] is summary["rounds_to_target"] is summary["node_accuracy"] is None
    assert summary["warnings"] == [
        "rounds=3 has no effect. It applies only to a method that has rounds."
    ]


def test_without_rounds_the_epochs_count_all_passes(run):
    assert run("method=fedavg epochs=6 method.local_epochs=2").summary["rounds"] == 3
    assert run("method=fedavg epochs=6 method.fraction=0.5").summary["rounds"] == 12


def test_the_target_is_met_in_the_round_that_the_curve_shows(run):
    curve = run("method=fedavg rounds=30").curve
    assert curve.rounds.tolist() == list(range(1, 31))
    summary = run("method=fedavg rounds=30 target_accuracy=0.7").summary
    assert 1 < summary["rounds"] == summary["rounds_to_target"]
    assert summary["rounds"] == curve.rounds[curve.accuracy >= 0.7].min()


def test_a_fraction_that_samples_nobody_takes_one_node_and_says_so(run):
    summary = run("method=fedavg method.fraction=0.01 rounds=20").summary
    assert sum(summary["jobs_per_worker"]) == 20
    assert "0.01 of 4 nodes is nobody" in summary["warnings"][0]


@pytest.mark.parametrize("codec", ["none", "int8"])
def test_a_node_whose_update_is_not_finite_is_named(codec):
    bench = Bench(40, method={"local_epochs": 1, "codec": codec}, workers=3, hidden=[2])
    bench.cluster.up[2].node.learner.rule.adjust = lambda gradient, _: gradient * np.inf
    with np.errstate(all="ignore"), pytest.raises(Diverged, match="rank 2"):
        bench.run()


def test_sampled_rounds_resume_bit_for_bit(train, small):
    settings = (*small, "cluster=sim", "step_ms=9", "method=scaffold", "method.fraction=0.5")
    whole = train(*settings, "workers=4", "rounds=8", out="whole").succeeds()
    train(*settings, "workers=4", "rounds=3").succeeds()
    train("resume=true", "rounds=2").fails(2, "already past rounds=2")
    assert np.array_equal(train("resume=true", "rounds=8").succeeds().weights, whole.weights)


def test_shards_are_equal_pieces_of_the_sorted_rows():
    labels = np.arange(6000) % 10
    parts = divide(labels, 100, "shards", 2, seed=0)
    assert {len(rows) for rows in parts} == {60}
    assert {len(set(labels[rows])) for rows in parts} == {1, 2}
    assert not np.array_equal(parts, divide(labels, 100, "shards", 2, seed=1))


def test_a_column_gives_each_of_its_values_to_one_node(table, tmp_path):
    frame = pd.read_csv(table).assign(site=lambda it: np.array(["x", "y", "z"])[it.index // 125])
    frame.assign(f0=frame.index // 125).to_csv(tmp_path / "sites.csv", index=False)
    settings = DataSettings(
        "file", str(tmp_path / "sites.csv"), groups="site", partition="by_group"
    )
    dataset, parts = load_all(settings, [1, 2], 0)
    assert "site" not in dataset.schema.feature_names
    for rank, sites in {1: {0, 2}, 2: {1}}.items():
        assert set(parts[rank].train.features[:, 0]) == sites
        assert set(dataset.test.features[dataset.test_parts[rank], 0]) == sites
    with pytest.raises(BadInput, match=r"leaves ranks \[4\] empty"):
        load_all(settings, [1, 2, 3, 4], 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("method=fedavg method.fraction=10", r"Write 10% as 0\.1"),
        ("method=fedavg method.local_epochs=0", "must be above 0"),
        ("method=fedavg method.local_rule=scaffold", "work only together"),
        ("method=gosgd method.fraction=0.5", "does not apply"),
        ("data.shards=3", "shards alone"),
        ("data.partition=by_group", "needs data.groups"),
        ("rounds=0", "must be from 1"),
    ],
)
def test_a_bad_setting(settings, message):
    with pytest.raises(BadInput, match=message):
        configure(settings.split())
