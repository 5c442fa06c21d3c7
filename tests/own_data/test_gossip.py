"""Sum-weight gossip and EdgeGossip's parts, alone and in whole simulated runs."""

import weakref
from dataclasses import asdict

import numpy as np
import pytest
from bench import SCHEMA, Bench
from hypothesis import given, settings
from hypothesis import strategies as st

from eddl.cli.compose import configure
from eddl.codecs.wire import WireFormat
from eddl.config import Config
from eddl.config.run import from_stored
from eddl.data import Entries, Schema
from eddl.node.port import Contention
from eddl.protocols.gossip.messages import PeerReport, Push
from eddl.protocols.gossip.points import PIPELINES, Points, Samples, build_points
from eddl.protocols.gossip.pushsum import WeightedModel
from eddl.protocols.gossip.selection import Capacity, Predictor, kept_ratios, quotas
from eddl.runtimes.sim.cluster import SimPort

UNEQUAL = [1000, 1000, 5000, 5000]


def gossip(rows=800, method=(), **more):
    defaults = {"workers": 4, "epochs": 4, "hidden": [16], "lr": 0.03}
    return Bench(rows, method={"protocol": "gossip", **dict(method)}, **defaults | more).run(5000)


def samples_of(run, rank):
    return sum(job.samples for job in run.jobs if job.worker == rank)


@given(
    st.integers(2, 6), st.lists(st.tuples(st.booleans(), *[st.integers(0, 99)] * 2), max_size=60)
)
def test_gossip_keeps_the_sum_of_weights_and_the_weighted_mean(count, moves):
    peers = [WeightedModel(np.float32([rank, -3 * rank]), 1 / count) for rank in range(count)]
    in_flight = []
    for is_push, a, b in moves:
        if is_push:
            peers[a % count] = peers[a % count].halved()
            in_flight.append((b % count, peers[a % count]))
        elif in_flight:
            to, model = in_flight.pop(a % len(in_flight))
            peers[to] = peers[to].merged(model)
    reports = [*peers, *(model for _, model in in_flight)]
    assert sum(model.alpha for model in reports) == pytest.approx(1, abs=1e-12)
    mean = sum(model.alpha * model.weights for model in reports)
    np.testing.assert_allclose(mean, np.array([1, -3]) * (count - 1) / 2, atol=1e-4)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([100, 1000, 9000]), min_size=1, max_size=7),
    st.sampled_from([{"gossip_every": "epoch"}, {"probability": 0.1}, {"probability": 1}]),
    st.sampled_from([0.05, 100]),
    st.booleans(),
)
def test_a_run_ends_with_all_its_weight_and_in_agreement(step_ms, method, mbps, balance):
    shape = {"workers": len(step_ms), "step_ms": step_ms, "net": {"mbps": mbps, "latency_ms": 9}}
    run = gossip(140, method | {"balance": balance}, epochs=2, **shape)
    [end] = run.logged("agreement")
    assert end["weight"] == pytest.approx(1, abs=1e-12) and end["peers"] == len(step_ms)
    assert end["spread"] < 0.01
    assert balance or sum(job.samples for job in run.jobs) == 2 * 140


@pytest.mark.parametrize("hidden", [[16], None], ids=["small model", "PerNet's bytes"])
@pytest.mark.parametrize("step_ms", [[10] * 4, [10, 10, 10, 10_000]], ids=["equal", "straggler"])
def test_few_models_are_ever_on_their_way_or_waiting(hidden, step_ms, monkeypatch):
    """Each Push and PeerReport holds a model until it is merged, or a later one replaces it."""
    alive, most = weakref.WeakValueDictionary(), [0]

    def counting(function):
        def counted(*arguments):
            result = function(*arguments)
            message = result or arguments[2]
            if isinstance(message, Push | PeerReport):
                alive[id(message.weights)] = message.weights
                most[0] = max(most[0], len(alive))
            return result

        return counted

    monkeypatch.setattr(SimPort, "send", counting(SimPort.send))
    monkeypatch.setattr(WireFormat, "decode", counting(WireFormat.decode))
    shape = {"hidden": hidden, "step_ms": step_ms, "net": {"mbps": 100 if not hidden else 0.1}}
    run = gossip(8000, {"probability": 1}, epochs=2, score_every_epochs=0.01, **shape)
    [end] = run.logged("agreement")
    assert end["weight"] == pytest.approx(1, abs=1e-12) and end["skipped_share"] > 0.5
    assert most[0] < 50  # of the 2,000 that would be pushed
    assert sum(job.samples for job in run.jobs) == 2 * 8000 and run.accuracy() > 0.9


def test_without_gossip_the_peers_do_not_agree():
    run = gossip(method={"probability": 0, "settle_rounds": 0})
    assert run.logged("agreement")[0]["spread"] > 0.05


@pytest.mark.parametrize("every", ["step", "epoch"])
def test_peers_with_unlike_data_learn_from_each_other(every):
    shape = {"workers": 3, "epochs": 30, "data": {"partition": "by_class"}, "lr": 0.002}
    assert gossip(240, {"gossip_every": every, "probability": 0.3}, **shape).accuracy() > 0.8


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize("kind", ["kill", "freeze", "cut"])
@pytest.mark.parametrize("at", [0, 2, 6.2])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_losing_any_peer_does_not_stop_the_run(rank, at, kind, balance):
    run = gossip(method={"balance": balance}, faults=[{"kind": kind, "rank": rank, "at": at}])
    assert run.is_finished and run.clock.now < 20 and run.accuracy() > 0.9
    assert run.logged("agreement")[0]["peers"] == 3


@pytest.mark.parametrize("kind", ["freeze", "cut", "leave"])
def test_a_peer_that_comes_back_goes_on_with_the_others(kind):
    run = gossip(epochs=12, faults=[{"kind": kind, "rank": 2, "at": 2, "seconds": 9}])
    [end] = run.logged("agreement")
    assert end["peers"] == 4 and end["weight"] == pytest.approx(1)
    assert 400 < samples_of(run, 2) < samples_of(run, 1) == 12 * 200


def test_one_of_two_peers_catches_up_too():
    run = gossip(
        workers=2, epochs=12, faults=[{"kind": "freeze", "rank": 2, "at": 2, "seconds": 20}]
    )
    assert samples_of(run, 2) < samples_of(run, 1) == 12 * 400


@pytest.mark.parametrize("balance", [False, True])
def test_no_epoch_passes_while_all_stand_by(balance):
    faults = [{"kind": "leave", "rank": rank, "at": 1, "seconds": 5 + rank} for rank in (1, 2)]
    run = gossip(method={"balance": balance}, workers=2, faults=faults)
    assert run.is_finished and samples_of(run, 1) >= 3 * 400


def test_a_restart_repeats_no_epochs_for_a_peer_that_was_gone():
    faults = [{"kind": "kill", "rank": 2, "at": 1}, {"kind": "kill", "rank": 0, "at": 27}]
    run = gossip(workers=2, epochs=10, checkpoint_seconds=1, faults=faults)
    assert 10 * 400 <= samples_of(run, 1) <= 11 * 400


def test_after_a_restart_the_peers_go_on_from_the_checkpoint():
    run = gossip(epochs=8, checkpoint_seconds=1, faults=[{"kind": "kill", "rank": 0, "at": 7}])
    assert run.is_finished and run.clock.now < 7 + 5 + 9


@pytest.mark.parametrize("selection", ["points", "random"])
def test_slow_peers_train_less_and_keep_up(selection):
    shape = {"step_ms": UNEQUAL, "hidden": [256, 256], "batch_size": 32}
    plain = gossip(8000, **shape)
    run = gossip(8000, {"balance": True, "selection": selection}, **shape)
    assert samples_of(run, 3) / samples_of(run, 1) == pytest.approx(0.2, abs=0.02)
    [end] = run.logged("agreement")
    extra = end["building_seconds"] + end["scoring_seconds"]
    timing = 3 * 5 * 32 / 128  # three batches on a slow peer, before the first epoch
    assert (extra > 0) == (selection == "points")
    assert run.clock.now == pytest.approx(plain.clock.now / 5 + timing + extra, rel=0.02)
    assert run.accuracy() > plain.accuracy() - 0.03


def test_where_classes_overlap_drawing_by_loss_beats_keeping_the_highest():
    def accuracy(sampling, seed):
        method = {"protocol": "gossip", "balance": True, "sampling": sampling}
        shape = {"workers": 4, "step_ms": UNEQUAL, "hidden": [256, 256], "batch_size": 16}
        run = Bench(2000, method=method, epochs=4, lr=0.02, seed=seed, **shape)
        random = np.random.default_rng(0)
        for own in run.held.values():
            own.features[:] += random.normal(size=own.features.shape)
        return run.run().accuracy()

    gains = [accuracy("proportional", seed) - accuracy("top", seed) for seed in range(4)]
    assert np.mean(gains) > 0.03


def test_edgegossip_draws_by_loss_and_a_run_stored_without_the_key_kept_the_highest():
    stored = asdict(configure(["method=edgegossip"]))
    assert stored["method"].pop("sampling") == "proportional"
    assert from_stored(Config, stored).method.sampling == "top"


@pytest.mark.parametrize(("by_class", "shares"), [(False, [5, 15, 80, 0]), (True, [12, 38, 50, 0])])
def test_entries_are_drawn_once_each_and_in_proportion_to_their_point_s_loss(by_class, shares):
    owners, random = np.arange(40_000) % 4, np.random.default_rng(0)
    points = Points(np.zeros((4, 1), np.float32), np.int32([0, 0, 1, 1]), owners)
    rows = points.drawn(np.float32([1, 3, 16, 0]), 1000, by_class, random)
    assert len({*rows}) == 1000
    assert np.bincount(owners[rows], minlength=4) / 10 == pytest.approx(shares, abs=4)


def test_the_shares_follow_a_device_s_own_load():
    load = [{"at": 10, "share": 0.75, "rank": 2}]
    run = gossip(4000, {"balance": True, "selection": "random"}, device={"load": load})
    assert [e["ratio"] for e in run.logged("balance") if e["rank"] == 2] == pytest.approx(
        [1, 0.25], abs=0.02
    )


def test_the_balancer_evens_out_the_times_and_halts_on_too_many_failures():
    sound = [Capacity(100, 50), Capacity(100, 10), Capacity(400, 50)]
    assert kept_ratios(sound, 0.001, 0.1) == [1, 0.2, 0.25]
    assert kept_ratios([*sound, Capacity(100, 1e-4)], 0.001, 0.25) == [1, 0.2, 0.25, 0]
    assert kept_ratios([*sound, Capacity(100, 1e-4)], 0.001, 0.1) is None


def test_a_platform_s_throughput_is_the_sum_of_its_nodes():
    nodes = {1: Capacity(100, 30), 2: Capacity(100, 10), 3: Capacity(100, 10)}
    assert quotas(nodes, [], 0.001, 0.1) == {1: 100, 2: 33, 3: 33}
    assert quotas(nodes, [[1, 2]], 0.001, 0.1) == {1: 100, 2: 50, 3: 50}


def test_the_predictor_learns_each_kind_of_contention():
    def seconds(contention):
        return 0.01 / (1 - contention.cpu) * (1 + contention.disk_mbps / 100) ** 0.2

    random, predictor = np.random.default_rng(0), Predictor()
    loads = [Contention(*random.uniform(0, [0.8, 500, 500])) for _ in range(60)]
    for load in loads[:40]:
        predictor.record(load, seconds(load))
    assert [*map(predictor.seconds_per_sample, loads[40:])] == pytest.approx(
        [*map(seconds, loads[40:])], rel=0.03
    )


@pytest.mark.parametrize("name", PIPELINES)
def test_a_point_is_the_mean_of_like_entries_of_one_class(name):
    random = np.random.default_rng(0)
    centres, labels = 5 * random.normal(size=(6, 200)), np.arange(600, dtype=np.int32) % 2
    features = (centres[np.arange(600) % 6] + random.normal(size=(600, 200))).astype(np.float32)
    table = Samples(Schema((200,), (), "label", ("a", "b")), Entries(features, labels))
    points = build_points(table, name, 10, random)
    assert 54 <= len(points.labels) <= 60
    assert (points.labels[points.owners] == labels).all()
    np.testing.assert_allclose(points.inputs[7], features[points.owners == 7].mean(0), atol=1e-5)
    # Groups drawn at random would leave about 16 for each feature.
    assert ((features - points.inputs[points.owners]) ** 2).mean() < 4
    losses = random.random(len(points.labels)) + points.labels
    assert np.bincount(labels[points.most_useful(losses, 120, by_class=True)]).tolist() == [60, 60]
    chosen = np.isin(np.arange(600), points.most_useful(losses, 120))
    assert (
        chosen.sum() == 120
        and losses[points.owners][chosen].min() >= losses[points.owners][~chosen].max()
    )


@given(
    st.sampled_from([*PIPELINES]), st.integers(1, 40), st.sampled_from([1, 3, 1000]), st.booleans()
)
def test_points_can_be_built_from_few_or_equal_entries(name, rows, ratio, equal):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 5)).astype(np.float32) * (not equal)
    table = Samples(SCHEMA, Entries(features, random.integers(3, size=rows, dtype=np.int32)))
    points = build_points(table, name, ratio, random)
    assert len(points.owners) == rows and np.isfinite(points.inputs).all()
