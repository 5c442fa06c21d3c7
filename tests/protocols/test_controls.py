from collections import Counter

import numpy as np
import pytest
from bench import Bench

from eddl.algorithms.aggregation import Async, Update
from eddl.algorithms.saturation import Reading, paper_rule, tolerant_rule
from eddl.config.method import MethodSettings

ODROID_MS = 1100 * 16  # for batches of 8
TWO_SLOW = [ODROID_MS] * 6 + [3 * ODROID_MS] * 2


def odroids(method="async", mbps=100, workers=16, epochs=9, changes=(), **settings):
    net = {"mbps": mbps, "duplex": "half", "changes": list(changes)}
    settings = {"step_ms": ODROID_MS, **settings}
    return Bench(52 * 8, method=method, workers=workers, epochs=epochs, net=net, **settings).run()


def sizes(run):
    return [event["size"] for event in run.logged("saturation")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ramp", [True, False])
@pytest.mark.parametrize(("method", "expected"), [("async", {3, 4, 5}), ("sync", {4, 5, 6, 7})])
def test_only_the_slow_link_saturates(method, expected, ramp, seed):
    settings = {"saturation": {"ramp": ramp}, "device": {"jitter": 0.05}, "seed": seed}
    (size,) = sizes(odroids(method, 100, **settings))
    assert size in expected
    assert sizes(odroids(method, 1000, **settings)) == []


def test_a_ramp_admits_one_worker_at_a_time():
    run = odroids(mbps=1000, workers=5, epochs=2, saturation={"ramp": True})
    steps = run.logged("buc")
    assert [step["workers"] for step in steps] == [1, 2, 3, 4, 5]
    for step in steps:
        assert max(job.worker for job in run.jobs if job.issued_at < step["at"]) == step["workers"]


def test_noise_fools_the_papers_rule_but_not_the_default():
    sync_seconds = [0.05, 0.06, 0.11, 0.16, 0.09, 0.08]
    ramp = [Reading(n, 1.1, seconds, 0) for n, seconds in enumerate(sync_seconds, 1)]
    assert paper_rule(ramp) == 2
    assert tolerant_rule(ramp) is None


def test_a_change_of_bandwidth_is_noticed_both_ways():
    run = odroids(mbps=1000, epochs=20, changes=[{"at": 15, "mbps": 100}, {"at": 90, "mbps": 1000}])
    drop, rise = run.logged("bandwidth")
    assert 15 < drop["at"] < 50 and drop["buc"] < drop["buc_before"]
    assert 90 < rise["at"] < 110 and rise["buc"] > rise["buc_before"]
    assert sizes(run)[-2] in (3, 4, 5) and sizes(run)[-1] is None


@pytest.mark.parametrize("topology", [None, "1-2-8"])
def test_sized_batches_let_all_workers_finish_together(topology):
    method = {"aggregation": "sync", "sized_batches": True}
    run = odroids(method, None, 8, step_ms=TWO_SLOW, topology=topology)
    common = Counter((job.worker > 6, job.samples) for job in run.jobs).most_common(2)
    assert sorted(size for size, _ in common) == [(False, 8), (True, 3)]
    summed_speed = sum(128_000 / ms for ms in TWO_SLOW)
    assert run.ledger.total / run.clock.now > 0.8 * summed_speed


def test_a_small_batch_weighs_less_under_async():
    zero = np.zeros(1, np.float32)
    mixed = Async(MethodSettings(sized_batches=True), 8).combine(
        zero, [Update(1, zero + 1, zero, 2)]
    )
    assert mixed[0] == 0.5 * 2 / 8


def test_a_very_stale_update_is_dropped_and_its_batch_goes_to_another():
    method = {"aggregation": "async", "max_staleness": 5}
    run = Bench(400, method=method, workers=3, step_ms=[1000, 1000, 20000]).run()
    assert {event["rank"] for event in run.logged("stale")} == {3}
    assert max(job.staleness for job in run.jobs) <= 5
    assert sorted(run.positions()) == list(range(800))
    first = next(job for job in run.jobs if job.position == 16)
    assert first.worker != 3


def test_workers_report_their_use():
    job = odroids(mbps=100, workers=1, epochs=1).jobs[-1]
    assert job.cpu_share == pytest.approx(1.1 / 1.58, rel=0.01)
    assert job.net_mbps == pytest.approx(2 * 23.07 / 1.58, rel=0.01)


@pytest.mark.parametrize(
    ("mbps", "step_ms", "expected"),
    [(1000, ODROID_MS, []), (1000, TWO_SLOW, ["async"]), (30, TWO_SLOW, [])],
)
def test_async_is_chosen_for_stragglers_on_a_free_link(mbps, step_ms, expected):
    run = odroids("auto", mbps, 8, step_ms=step_ms)
    assert [event["aggregation"] for event in run.logged("synchrony")] == expected


def test_sync_returns_when_the_straggling_ends():
    load = [{"at": 0, "share": 0.7, "rank": 2}, {"at": 60, "share": 0}]
    run = odroids("auto", 1000, 8, epochs=20, device={"load": load})
    assert [event["aggregation"] for event in run.logged("synchrony")] == ["async", "sync"]


def test_a_borderline_choice_settles():
    run = odroids("auto", 1000, 8, epochs=30, device={"jitter": 0.3})
    assert len(run.logged("synchrony")) <= 2


def test_slow_processors_in_a_group_are_no_change_of_bandwidth():
    load = [{"at": 15, "share": 0.7, "rank": rank} for rank in (2, 6, 10, 14)]
    assert not odroids(mbps=1000, topology="1-4-16", device={"load": load}).logged("bandwidth")


def test_workers_without_a_batch_do_not_count_towards_saturation():
    def size(workers):
        net = {"mbps": 100, "duplex": "half"}
        return sizes(Bench(80, workers=workers, epochs=20, step_ms=ODROID_MS, net=net).run())

    assert size(10) == size(64) != []
