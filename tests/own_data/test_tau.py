"""Adaptive aggregation: its formulas, its controller, and whole simulated runs."""

from math import inf

import numpy as np
import pytest
from bench import Bench
from hypothesis import given
from hypothesis import strategies as st

from eddl.config.method import TauSettings
from eddl.protocols.tau.control import Controller, Costs, Estimates, bound, drift, local_estimates


def adaptive(partition="uniform", delay_ms=50, faults=(), **method):
    """Five nodes with steps of 13 ms."""
    return Bench(
        1000, method={"protocol": "tau", "phi": 0.025, **method}, workers=4, hidden=[8],
        data={"partition": partition, "on_leader": True}, step_ms=208, net={"delay_ms": delay_ms},
        optimizer={"momentum": 0}, faults=list(faults),
    ).run()  # fmt: skip


def taus(run):
    return [event["tau"] for event in run.logged("round")]


@pytest.mark.parametrize(
    ("estimates", "b", "h5", "g1", "g5", "best"),
    [
        ((1, 10, 1), 0.13, 0.011051, 38.5004, 11.2947, 10),
        ((2, 20, 5), 0.13, 0.12208, 38.5004, 20.4237, 4),
        ((1, 10, 1), 1.3, 0.011051, 383.7218, 79.9054, 26),
        ((1, 10, 1), 0.0013, 0.011051, 3.8170, 5.2409, 1),
        ((0, 1e-5, 0), 0.13, 0, 38.5004, 10.5001, 1000),
    ],
)
def test_the_formulas_give_the_known_values(estimates, b, h5, g1, g5, best):
    estimates, costs = Estimates(*estimates), Costs(0.013, b)

    def g(tau):
        return bound(tau, estimates, costs, 0.01, 0.025, 15 - sum(costs))

    assert drift(1, estimates, 0.01) == pytest.approx(0, abs=1e-15)
    assert drift(5, estimates, 0.01) == pytest.approx(h5, abs=1e-6)
    assert (g(1), g(5)) == pytest.approx((g1, g5), abs=1e-4)
    assert min(range(1, 1001), key=g) == best


def test_extreme_estimates_neither_overflow_nor_vanish():
    assert drift(1000, Estimates(1, 1e6, 1), 0.01) == inf
    assert drift(100, Estimates(1, 1e-5, 1), 0.01) == pytest.approx(4950e-9, rel=1e-4)
    assert local_estimates(0, 1, 1) == local_estimates(1, float("nan"), float("nan")) == (0, 1e-5)


@given(st.floats(1e-4, 2), st.floats(0, 20), st.none() | st.integers(1, 100), st.booleans())
def test_steady_costs_overrun_the_budget_only_by_the_rounds_that_cannot_shrink(c, b, tau, best):
    controller = Controller(TauSettings(tau=tau, keep_best=best), 0.01, 0.025)
    taken, b = [], b + 0.01
    while controller.stage != "over":
        taken.append(controller.tau)
        controller.advance(Costs(c, b), Estimates(1, 10, 1))
    first = c * taken[0] + b
    assert controller.spent <= max(15, first + (c + b) * best) + c + b + 1e-9
    assert max(taken) <= 100


def test_equal_data_lets_tau_grow_as_fast_as_it_may():
    assert taus(adaptive("full"))[:4] == [1, 1, 10, 100]


@pytest.mark.parametrize("partition", ["uniform", "dirichlet"])
def test_it_learns_within_its_budget(partition):
    run = adaptive(partition)
    longest = max(job.applied_at - job.issued_at for job in run.jobs)
    assert run.is_finished and 14 < run.clock.now < 15 + longest
    assert run.accuracy() > 0.85
    assert {job.worker for job in run.jobs} == {0, 1, 2, 3, 4}


def test_tau_rises_with_the_delay_and_falls_with_unlike_data():
    quick, slow, unlike = (
        np.median(taus(adaptive(*each)))
        for each in (("uniform", 5), ("uniform", 200), ("dirichlet", 200))
    )
    assert quick < slow > unlike


def test_one_step_a_round_on_whole_batches_is_gradient_descent():
    method = {"protocol": "tau", "tau": 1, "keep_best": False, "budget_seconds": 3}
    run = Bench(100, method=method, workers=3, batch_size=100, optimizer={"momentum": 0}).run()
    weights, optimizer = run.network.initial_weights(0), run.config.build_optimizer(39)
    for _ in range(run.model.version):
        optimizer.step(weights, run.gradient(weights, np.arange(100)))
    assert run.model.version > 5
    np.testing.assert_allclose(run.model.result, weights, atol=1e-6)


def test_the_best_weights_are_kept_when_later_ones_are_worse():
    method = {"protocol": "tau", "tau": 1, "budget_seconds": 20}
    run = Bench(100, method=method, batch_size=100, lr=6, optimizer={"momentum": 0}).run()
    losses = [event["loss"] for event in run.logged("round")]
    inputs, gradient = run.entries.features, np.empty(39, np.float32)
    kept = run.network.gradient(run.model.result, inputs, run.entries.labels, gradient)
    assert kept == pytest.approx(min(losses), rel=1e-4) and min(losses) < losses[-1]


@pytest.mark.parametrize("kind", ["kill", "freeze", "cut", "leave"])
def test_a_round_goes_on_without_a_node_and_takes_it_back(kind):
    fault = {"kind": kind, "rank": 2, "at": 2} | ({} if kind == "kill" else {"seconds": 6})
    run = adaptive(faults=[fault])
    times = np.array([job.issued_at for job in run.jobs if job.worker == 2])
    assert run.is_finished and not ((times > 2.01) & (times < 8)).any()
    assert (times > 8).any() == (kind != "kill")


def test_the_best_weights_are_judged_anew_when_a_node_returns():
    def final(**method):
        faults = [{"kind": "leave", "rank": 2, "at": 2, "seconds": 20}]
        return Bench(
            900, method={"protocol": "tau", "tau": 2, "budget_seconds": 40, **method}, workers=3,
            data={"partition": "by_class"}, step_ms=208, optimizer={"momentum": 0}, faults=faults,
        ).run().accuracy()  # fmt: skip

    assert final() > final(keep_best=False) - 0.03


def test_a_round_ends_where_the_budget_does():
    run = adaptive(tau=100_000, budget_seconds=5)
    assert taus(run) == [5000 // 13, 1][: len(taus(run))]
    assert run.is_finished and run.clock.now <= 5.5
    np.testing.assert_array_equal(run.model.result, run.model.weights)


@pytest.mark.parametrize("at", [0, 4])
def test_rounds_go_on_without_a_node_that_is_too_slow_for_the_budget(at):
    run = adaptive(faults=[{"kind": "slow", "rank": 2, "at": at, "factor": 10_000}])
    assert [event["rank"] for event in run.logged("overdue")] == [2]
    assert run.is_finished and 14.5 < run.clock.now <= 16.5
    assert run.accuracy() > 0.8


def test_the_budget_holds_when_most_nodes_are_too_slow():
    slow = [{"kind": "slow", "rank": rank, "at": 0, "factor": 10_000} for rank in (1, 2, 3)]
    run = adaptive(faults=slow)
    assert [event["rank"] for event in run.logged("overdue")] == [1, 2, 3]
    assert run.is_finished and run.clock.now == pytest.approx(16.5)
