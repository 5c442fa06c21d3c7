"""Local steps, the outer optimiser, overlap and codecs, alone and together."""

from collections import Counter

import numpy as np
import pytest
from bench import Bench
from hypothesis import given, settings
from hypothesis import strategies as st

from eddl.algorithms.aggregation import GlobalModel
from eddl.algorithms.outer import STEEP_DIRECTIONS, Boost
from eddl.codecs import CODECS
from eddl.config.method import MethodSettings
from eddl.node.ledger import entries_of

SHAPES = [("sync", None), ("async", None), ("ssp", None), ("async", "1-2-6"), ("sync", "1-1-2-6")]


def samples_by_worker(jobs):
    return sum((Counter({job.worker: job.samples}) for job in jobs), Counter())


@settings(max_examples=60)
@given(
    shape=st.sampled_from([*SHAPES, ("async", "auto"), ("auto", None)]),
    parts=st.fixed_dictionaries(
        {
            "group_aggregation": st.sampled_from(["sync", "async"]),
            "local_steps": st.sampled_from([1, 0.3, 3, None]),
            "overlap": st.booleans(),
            "codec": st.sampled_from(["none", *CODECS]),
            "ratio": st.sampled_from([5, None]),
            "sized_batches": st.booleans(),
        }
    ),
    rows=st.integers(3, 300),
    step_ms=st.lists(st.sampled_from([1, 100, 9000]), min_size=6, max_size=6),
    mbps=st.sampled_from([0.01, 100]),
)
def test_any_mix_of_parts_trains_each_entry_once_an_epoch(shape, parts, rows, step_ms, mbps):
    aggregation, topology = shape
    bench = Bench(
        rows,
        method={"aggregation": aggregation, **parts},
        hidden=[16],
        topology=topology,
        workers=6,
        step_ms=step_ms,
        net={"mbps": mbps},
    )
    assert sorted(bench.run().positions()) == list(range(2 * rows))


@pytest.mark.parametrize(("aggregation", "topology"), SHAPES)
@pytest.mark.parametrize(
    "part",
    [
        {"local_steps": 4},
        {"overlap": True},
        {"outer_momentum": 0.3},
        {"outer_boost": 2},
        *({"codec": name, "ratio": 16} for name in CODECS),
    ],
    ids=str,
)
def test_each_part_learns_alone_with_each_method_and_level(aggregation, topology, part):
    method = {"aggregation": aggregation, **part}
    shape = {"hidden": [32, 32], "topology": topology, "workers": 6, "net": {"mbps": 10}}
    bench = Bench(240, method=method, epochs=8, lr=0.03, **shape).run()
    assert bench.accuracy() > 0.88
    if "codec" in part:
        whole = Bench(240, method=aggregation, epochs=1, **shape).run()
        for coded, plain in zip(bench.ports, whole.ports, strict=True):
            assert coded.traffic_bytes / 8 < 0.7 * plain.traffic_bytes


@pytest.mark.parametrize("overlap", [False, True])
def test_one_worker_with_local_steps_is_plain_training(overlap):
    method = {"local_steps": 3, "overlap": overlap}
    bench = Bench(98, method=method, workers=1, epochs=1, net={"mbps": 1000}).run()
    weights, optimizer = bench.network.initial_weights(0), bench.config.build_optimizer(39)
    order = entries_of(range(98), 0, 98)
    for batch in (order[:2], *order[2:].reshape(-1, 8)):
        optimizer.step(weights, bench.gradient(weights, batch))
    np.testing.assert_allclose(bench.model.weights, weights, atol=1e-6)


@pytest.mark.parametrize("topology", [None, "1-2-4"])
def test_steps_follow_speed_so_that_all_report_together(topology):
    paces = [1000, 5000, 1000, 2000]
    bench = Bench(
        4000, method={"local_steps": 8}, workers=4, step_ms=paces, topology=topology
    ).run()
    times = sorted({job.applied_at for job in bench.jobs})
    seconds = [job.compute_seconds for job in bench.jobs if job.applied_at == times[5]]
    assert len(seconds) == 4
    assert max(seconds) < 1.1 * min(seconds)
    samples = samples_by_worker(bench.jobs)
    assert samples[1] / samples[2] == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(
    ("aggregation", "topology"), [("sync", None), ("async", None), ("sync", "1-2-4")]
)
def test_overlap_hides_an_exchange_that_is_shorter_than_a_job(aggregation, topology):
    def busy_share(overlap):
        method = {"aggregation": aggregation, "local_steps": 32, "overlap": overlap}
        bench = Bench(20_000, method=method, workers=4, topology=topology, net={"mbps": 100}).run()
        return 40_000 / 128 / 4 / bench.clock.now

    assert busy_share(overlap=False) < 0.82
    assert busy_share(overlap=True) > 0.92


def test_the_outer_step_is_nesterov_and_the_result_is_the_average():
    optimizer = Bench().config.build_optimizer(1)

    def new():
        outer = Boost(MethodSettings(outer_lr=0.5, outer_momentum=0.5), [(1, 1)], 1)
        return GlobalModel(np.zeros(1, np.float32), optimizer, 0, outer, averaging=0.5)

    model = new()
    model.advance(model.weights + 4)  # v = 4, w = 0.5·(4 + 2)
    resumed = new()
    resumed.weights, resumed.version = model.weights, model.version
    resumed.load(model.state())
    for each in (model, resumed):
        each.advance(each.weights + 2)  # v = 4, w = 3 + 0.5·(2 + 2)
        assert each.weights == pytest.approx(5)
        assert each.result == pytest.approx(3 + 2 / 1.5)


def test_the_boost_spares_the_steep_directions_and_small_blocks_get_momentum():
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.standard_normal((size, 40))).Q for size in (40, 60))
    lengths = np.where(np.arange(40) < STEEP_DIRECTIONS, 100, 1)
    change = np.append(left * lengths @ right.T, np.ones(40)).astype(np.float32)
    Boost(MethodSettings(outer_momentum=0.5, outer_boost=3), [(40, 60), (1, 40)], 1).step(change)
    gains = np.diag(left.T @ change[:2400].reshape(40, 60) @ right) / lengths
    np.testing.assert_allclose(gains, np.where(lengths > 1, 1, 3), atol=0.02)
    np.testing.assert_allclose(change[2400:], 1.5)
