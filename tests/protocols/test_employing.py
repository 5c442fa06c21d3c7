"""Which workers method=auto trains on, and which it does not wait for."""

from collections import defaultdict

import numpy as np
import pytest
from bench import Bench

from eddl.cli.compose import configure
from eddl.node.node import Learner
from eddl.watch.series import topology

AUTO = vars(configure(["method=auto"]).method)


def auto(workers, rows=800, method=(), **settings):
    """Two epochs of 800 rows are 200 steps, of 100 ms."""
    settings = {"step_ms": 1600, "net": {"mbps": 100}} | settings
    return Bench(rows, method=AUTO | dict(method), hidden=[32], workers=workers, **settings).run()


def at_work(jobs):
    return {job.worker for job in jobs}


@pytest.mark.parametrize(("rows", "employed"), [(40, 1), (800, 2), (2000, 5), (4000, 8)])
def test_a_short_run_takes_only_as_many_workers_as_get_enough_steps(rows, employed):
    bench = auto(8, rows)
    assert len(at_work(bench.jobs[8:])) == employed
    assert sorted(bench.positions()) == list(range(2 * rows))
    assert [8, *(each["workers"] for each in bench.logged("idle"))][-1] == employed


def test_those_that_stay_are_the_fastest():
    assert at_work(auto(4, step_ms=[9000, 1600, 5000, 1600]).jobs[4:]) == {2, 4}


def test_where_latency_bounds_every_round_one_worker_is_enough():
    bench = auto(4, 2000, step_ms=10, net={"mbps": 10, "latency_ms": 300})
    assert len(at_work(bench.jobs[-20:])) == 1


def test_a_worker_that_would_mostly_wait_for_the_link_is_not_worth_its_accuracy():
    def employed(rows):
        return len(at_work(auto(2, rows, net={"mbps": 100, "latency_ms": 300}).jobs[-10:]))

    assert (employed(1150), employed(2000)) == (1, 2)


def test_the_page_shows_who_is_idle():
    bench = auto(3)
    shown = topology(bench.config, bench.events)
    assert (len(shown["children"]), shown["away"]) == (2, [{"rank": 3, "state": "idle"}])


def test_all_work_if_they_are_told_to_or_hold_rows_of_their_own():
    assert len(at_work(auto(8, method={"choose_workers": False}).jobs)) == 8
    assert len(at_work(auto(8, data={"partition": "uniform"}).jobs)) == 8


def test_a_run_with_a_target_hurries_at_first():
    jobs = auto(8, target_accuracy=1.0).jobs
    assert len(at_work(job for job in jobs if job.position < 400)) == 8
    assert len(at_work(job for job in jobs if job.position > 900)) == 2


def test_an_idle_worker_takes_the_place_of_a_lost_one():
    bench = auto(3, faults=[{"kind": "kill", "rank": 1, "at": 2}])
    assert at_work(bench.jobs[-10:]) == {2, 3}
    assert sorted(bench.positions()) == list(range(1600))


def test_an_idle_worker_takes_the_place_of_one_that_has_become_slow():
    slow = {"kind": "slow", "rank": 1, "at": 2, "factor": 20}
    steady, slowed = auto(3, 400), auto(3, 400, faults=[slow])
    assert at_work(steady.jobs[-10:]) == {1} != at_work(slowed.jobs[-10:])
    assert slowed.clock.now < 2 * steady.clock.now


@pytest.mark.parametrize(
    ("aggregation", "topology", "merged"),
    [("sync", None, 8), ("async", None, 1), ("ssp", None, 1), ("async", "1-2-8", 4)],
)
def test_the_outer_step_is_sized_for_the_workers_behind_one_update(aggregation, topology, merged):
    method = {"aggregation": aggregation, "choose_workers": False}
    assert auto(8, method=method, topology=topology).model.outer.boost == merged**0.7


def test_a_short_round_is_two_batches_but_one_for_a_slow_worker(monkeypatch):
    sizes, step = defaultdict(list), Learner.step

    def counted(learner, weights, batch):
        sizes[learner._rank].append(len(batch))
        return step(learner, weights, batch)

    monkeypatch.setattr(Learner, "step", counted)
    every = {"choose_workers": False}
    bench = auto(8, 42_000, every, batch_size=128, step_ms=[100] * 7 + [400])
    assert bench.logged("tuned")[-1]["local_steps"] == 0.5
    assert [np.median(sizes[rank]) for rank in (1, 8)] == pytest.approx([35, 18], abs=2)


@pytest.mark.parametrize("workers", [4, 16])
def test_more_workers_are_no_slower_under_latency(workers):
    one, many = (auto(each, 1400, net={"mbps": 10, "latency_ms": 300}) for each in (1, workers))
    assert many.clock.now < one.clock.now
    assert not many.logged("split")


def test_a_round_goes_on_without_a_worker_that_stalls():
    def longest_pause(**method):
        stall = {"kind": "slow", "rank": 2, "at": 3, "seconds": 1, "factor": 20}
        bench = auto(4, 2000, method, faults=[stall])
        assert sorted(bench.positions()) == list(range(4000))
        assert 2 in at_work(bench.jobs[-12:])
        return np.diff([job.applied_at for job in bench.jobs]).max(), bench.logged("straggler")

    (pause, late), (unaided, none) = longest_pause(), longest_pause(straggler_factor=None)
    assert pause < 0.6 < unaided
    assert ({each["rank"] for each in late}, none) == ({2}, [])
