from collections import Counter

import numpy as np
import pytest
from bench import Bench
from hypothesis import given
from hypothesis import strategies as st

from eddl.algorithms.aggregation import Async, Update
from eddl.config.method import MethodSettings
from eddl.errors import Diverged
from eddl.node.ledger import epoch_order

methods = st.sampled_from(["sync", "async", "ssp"])
dispatches = st.sampled_from(["dynamic", "static"])
speeds = st.lists(st.integers(100, 5000), min_size=1, max_size=7)


@given(methods, dispatches, speeds, speeds, st.integers(1, 40), st.floats(0, 6))
def test_each_entry_once_an_epoch_across_a_stop(method, dispatch, before, after, rows, stop_at):
    def bench(step_ms, **more):
        links = {"mbps": 100, "duplex": "half"}
        return Bench(
            rows, method=method, dispatch=dispatch, workers=len(step_ms), step_ms=step_ms,
            net=links, device={"aggregate_ms_per_mb": 20}, **more,
        )  # fmt: skip

    first = bench(before).run(stop_at)
    second = bench(after, applied=first.ledger.applied).run()
    assert sorted(first.positions() + second.positions()) == list(range(2 * rows))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("dispatch", ["dynamic", "static"])
@pytest.mark.parametrize("workers", [3, 8, 16])
def test_sync_is_large_batch_training(workers, dispatch, optimizer):
    bench = Bench(
        300, workers=workers, dispatch=dispatch, optimizer={"name": optimizer}, device={"jitter": 1}
    )
    weights = bench.model.weights.copy()
    reference = bench.config.build_optimizer(len(weights))
    for epoch in range(2):
        order = epoch_order(0, epoch, 300)
        for first in range(0, 300, 8 * workers):
            reference.step(weights, bench.gradient(weights, order[first : first + 8 * workers]))
    np.testing.assert_allclose(bench.run().model.weights, weights, atol=1e-6)


@given(st.lists(st.integers(100, 5000), min_size=5, max_size=5), dispatches)
def test_sync_does_not_depend_on_who_is_faster(step_ms, dispatch):
    uneven = Bench(workers=5, step_ms=step_ms, dispatch=dispatch).run()
    assert uneven.model.weights.tobytes() == Bench(workers=5).run().model.weights.tobytes()


def test_async_averages_with_a_workers_own_momentum():
    bench = Bench(16, method="async", workers=1, epochs=1)
    weights, optimizer = bench.model.weights, bench.config.build_optimizer(bench.network.size)
    for batch in epoch_order(0, 0, 16).reshape(2, 8):
        local = weights.copy()
        optimizer.step(local, bench.gradient(weights, batch))
        weights = (weights + local) / 2
    np.testing.assert_allclose(bench.run().model.weights, weights, atol=1e-6)


def test_stale_updates_can_count_for_less():
    zero, mixer = np.zeros(1, np.float32), Async(MethodSettings(mixing=0.8, staleness_decay=0.5), 1)
    assert mixer.combine(zero, [Update(1, zero + 1, zero, staleness=3)]) == pytest.approx(0.8 / 2)


def test_an_update_that_arrives_during_an_aggregation_joins_it():
    def second_jobs(aggregate_ms_per_mb):
        device = {"aggregate_ms_per_mb": aggregate_ms_per_mb}
        jobs = Bench(method="async", step_ms=[1000, 1100], device=device).run().jobs
        return [[job for job in jobs if job.worker == worker][1].issued_at for worker in (1, 2)]

    assert len(set(second_jobs(10))) == 1
    assert len(set(second_jobs(0.1))) == 2


def test_dynamic_dispatch_gives_a_slow_worker_less():
    runs = {
        dispatch: Bench(320, method="async", step_ms=[1000, 4000], dispatch=dispatch).run()
        for dispatch in ("dynamic", "static")
    }
    assert Counter(job.worker for job in runs["dynamic"].jobs) == {1: 64, 2: 16}
    assert Counter(job.worker for job in runs["static"].jobs) == {1: 40, 2: 40}


def test_async_has_no_barrier_between_epochs():
    jobs = Bench(16, method="async", step_ms=[1000, 9000], epochs=4).run().jobs
    epochs = [job.position // 16 for job in jobs]
    assert epochs != sorted(epochs)


@pytest.mark.parametrize("bound", [0, 1, 3])
def test_ssp_bounds_the_lead_of_the_fastest_worker(bound):
    method = {"aggregation": "ssp", "staleness_bound": bound}
    done, leads = Counter({1: 0, 2: 0, 3: 0}), []
    for job in Bench(400, method=method, workers=3, step_ms=[100, 900, 5000]).run().jobs:
        done[job.worker] += 1
        leads.append(max(done.values()) - min(done.values()))
    assert max(leads) == bound + 1


def test_a_job_records_its_compute_and_sync_time():
    job = Bench(128, workers=1, batch_size=128, net={"mbps": 100}).run().jobs[0]
    assert job.compute_seconds == pytest.approx(1)
    assert job.sync_seconds == pytest.approx(2 * 0.2307 * 1514 / 1448, rel=0.01)


def test_divergence_stops_the_run():
    with np.errstate(all="ignore"), pytest.raises(Diverged, match="lower lr"):
        Bench(lr=1e30).run()
