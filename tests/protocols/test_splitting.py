import numpy as np
import pytest
from bench import Bench
from hypothesis import given, settings
from hypothesis import strategies as st

from eddl.errors import EddlError
from eddl.protocols.jobs.survey import survey

CHANGES = ("split", "regroup", "merge")


def odroids(workers=16, topology="auto", epochs=12, method="async", step_ms=1100, **net):
    """The paper's batches and pace, with a sixteenth of its entries in each."""
    return Bench(
        52 * 8, workers=workers, topology=topology, epochs=epochs, method=method,
        step_ms=np.multiply(step_ms, 16).tolist(), net={"mbps": 100, "duplex": "half", **net},
    )  # fmt: skip


@pytest.mark.parametrize("sized", [False, True])
@pytest.mark.parametrize("topology", ["1-3-9", "1-4-9", "1-1-9", "1-2-4-9"])
def test_sync_at_every_level_is_flat_sync(topology, sized):
    method = {"aggregation": "sync", "sized_batches": sized}
    grouped = Bench(300, workers=9, topology=topology, method=method).run()
    np.testing.assert_allclose(
        grouped.model.weights, Bench(300, workers=9).run().model.weights, atol=1e-6
    )


def test_a_sub_leader_pulls_once_and_sends_up_one_step_on_the_mean():
    grouped = Bench(96, workers=4, topology="1-1-4", method="async").run()
    single = Bench(96, workers=1, batch_size=32, method="async").run()
    np.testing.assert_allclose(grouped.model.weights, single.model.weights, atol=1e-6)
    assert grouped.ports[0].traffic_bytes == pytest.approx(single.ports[0].traffic_bytes, rel=1e-3)
    assert {job.worker for job in grouped.jobs} == {1, 2, 3, 4}


@settings(max_examples=60)
@given(st.data())
def test_each_entry_once_an_epoch_whatever_changes(data):
    workers = data.draw(st.integers(3, 12))
    top = data.draw(st.sampled_from(["sync", "async", "ssp", "auto"]))
    method = {
        "aggregation": top,
        "group_aggregation": data.draw(st.sampled_from(["sync", "async", "ssp"])),
        "sized_batches": data.draw(st.booleans()),
        "max_staleness": None if top == "sync" else data.draw(st.none() | st.integers(0, 4)),
    }
    fixed = [] if top == "auto" else [f"1-{workers // 2}-{workers}"]
    rates = st.sampled_from([10, 100, 1000])
    change = st.fixed_dictionaries({"at": st.integers(0, 100), "mbps": rates})
    common = {
        "rows": data.draw(st.integers(1, 400)),
        "epochs": 4,
        "workers": workers,
        "method": method,
        "topology": data.draw(st.sampled_from(["auto", "auto", None, *fixed])),
        "step_ms": [data.draw(st.sampled_from([4000, 16000, 60000])) for _ in range(workers)],
        "device": {"jitter": 0.3},
        "net": {
            "mbps": data.draw(rates),
            "duplex": "half",
            "changes": data.draw(st.lists(change, max_size=3)),
        },
    }
    first = Bench(**common).run(data.draw(st.floats(0, 200)))
    second = Bench(applied=first.ledger.applied, **common).run()
    assert sorted(first.positions() + second.positions()) == list(range(4 * common["rows"]))
    assert np.isfinite(second.model.weights).all()


@pytest.mark.parametrize("duplex", ["half", pytest.param("full", marks=pytest.mark.long)])
def test_auto_is_close_to_the_best_group_count(duplex):
    fixed = min(odroids(8, f"1-{k}-8", duplex=duplex).run().clock.now for k in range(1, 9))
    assert odroids(8, duplex=duplex).run().clock.now < 1.1 * fixed


def test_auto_splits_on_a_drop_and_merges_when_bandwidth_returns():
    changes = [{"at": 20, "mbps": 100}, {"at": 120, "mbps": 1000}]
    run = odroids(epochs=30, mbps=1000, changes=changes).run()
    split, merge = run.logged(*CHANGES)
    assert (split["kind"], merge["kind"], merge["topology"]) == ("split", "merge", "1-16")
    assert 20 < split["at"] < 60 and 120 < merge["at"] < 140
    gain = run.logged("gain")[0]
    assert gain["achieved_gain"] == pytest.approx(gain["predicted_gain"], rel=0.2)


def test_a_split_that_measures_slower_is_undone_and_not_tried_again():
    bench = odroids(8, epochs=40, method="sync")
    for rank in range(1, 9):  # a survey sees only the links
        node = bench.cluster.up[rank].node
        node.aggregate = lambda work, _, then, after=node.after: after(5, lambda: then(work()))
    split, undo = bench.run().logged(*CHANGES, "undo")
    assert (split["kind"], undo["kind"], undo["topology"]) == ("split", "undo", "1-8")
    assert bench.logged("gain")[0]["achieved_gain"] < 0.9 < 1 < split["predicted_gain"]
    assert sorted(bench.positions()) == list(range(40 * 52 * 8))


@pytest.mark.parametrize("workers", [4, 16])
def test_auto_stays_flat_on_a_shared_channel(workers):
    run = odroids(workers, epochs=4, medium="shared").run()
    assert [event["shared"] for event in run.logged("survey")] == [True]
    assert not run.logged(*CHANGES)


@pytest.mark.parametrize("duplex", ["half", "full"])
@pytest.mark.parametrize("fast", [(1, 2, 3), (1, 4, 7), (3, 5, 14, 16)])
def test_a_survey_tells_the_duplex_of_fast_links_among_slow_ones(fast, duplex):
    mbps = [1000 if rank in fast else 100 for rank in range(17)]
    (found, *_) = odroids(epochs=2, mbps=mbps, duplex=duplex).run().logged("survey")
    assert (found["half_duplex"], found["shared"]) == (duplex == "half", False)


def test_the_best_connected_workers_lead():
    mbps = [1000 if rank in (0, 7, 12) else 30 for rank in range(13)]
    mbps[0] = 30
    run = odroids(12, epochs=2, mbps=mbps).run()
    measured = run.logged("survey")[0]["mbps"]
    assert min(measured[7], measured[12]) > 2.99 * measured[1]  # three slow peers at once
    assert {7, 12} <= {group[0] for group in run.logged("split")[0]["groups"]}


@pytest.mark.parametrize("seed", range(3))
def test_auto_does_not_flap_under_jitter(seed):
    run = Bench(
        52 * 8, workers=16, topology="auto", epochs=30, method="async", step_ms=17600, seed=seed,
        device={"jitter": 0.3}, net={"mbps": 100, "duplex": "half"},
    ).run()  # fmt: skip
    assert len(run.logged(*CHANGES)) == 1


def test_forming_groups_has_a_deadline():
    bench = odroids(4, "1-2-4")
    bench.cluster.up[3].node.form_groups = lambda groups, then: None
    with pytest.raises(EddlError, match=r"Ranks \[3\] did not answer"):
        bench.run()


def test_a_split_reports_the_saturation_that_caused_it():
    assert [event["size"] for event in odroids(epochs=1).run().logged("saturation")] == [4]


def test_a_change_just_after_a_survey_is_still_noticed():
    run = odroids(epochs=20, mbps=10, changes=[{"at": 22, "mbps": 1000}]).run()
    assert [event["kind"] for event in run.logged(*CHANGES)] == ["split", "merge"]


def test_a_survey_of_a_very_slow_channel_is_waited_for():
    assert odroids(32, epochs=1, mbps=1, medium="shared").run().logged("keep")


def test_a_leader_that_is_slow_to_aggregate_is_split():
    run = Bench(
        52 * 8, workers=16, topology="auto", epochs=12, method="async", step_ms=17600,
        device={"aggregate_ms_per_mb": 60}, net={"mbps": 1000},
    ).run()  # fmt: skip
    assert run.logged("split")


def test_sync_with_a_planned_topology_is_flat_sync():
    planned, flat = (odroids(16, name, 4, "sync").run() for name in ("auto", None))
    assert planned.logged("split")
    np.testing.assert_allclose(planned.model.weights, flat.model.weights, atol=1e-6)


@pytest.mark.parametrize("ranks", [2, 3, 9])
def test_a_survey_sends_both_ways_between_two_ranks_only_if_there_is_no_third(ranks):
    dialogue, asked = survey(range(ranks), 3_000_000), [None]
    with pytest.raises(StopIteration):
        while True:
            asked.append(dialogue.send(asked[-1] and dict.fromkeys(asked[-1], 0.008)))
    flows = {(rank, peer) for rank, each in asked[-2].items() for peer in each.peers.tolist()}
    assert len(flows) == 2 and (flows == {(b, a) for a, b in flows}) == (ranks == 2)
