"""What method=auto chooses, on simulated links."""

import pytest
from bench import Bench

from eddl.algorithms.tuner import Exchange, Tuner
from eddl.cli.compose import configure
from eddl.config.method import MethodSettings
from eddl.errors import BadInput

AUTO = vars(configure(["method=auto"]).method)
MODEL_BYTES = 3_500_000


def settled(mbps, run_steps=1e6, model_bytes=MODEL_BYTES, batch_size=32, **pinned):
    """8 workers at 0.1 s a step."""
    tuner = Tuner(MethodSettings(**AUTO | pinned), model_bytes, run_steps, batch_size=batch_size)
    tuner.employ(8)
    for _ in range(5):
        size = 2 * MODEL_BYTES if pinned.get("codec") == "none" else 3 * tuner.plan.budget
        tuner.observe([Exchange(size, 8 * size * 8e-6 / mbps)] * 8)
        tuner.replan(members=8, step_seconds=0.1)
    return tuner


def test_updates_shrink_before_jobs_grow_and_no_further_than_the_link_demands():
    fast, enough, slow, slower, hopeless = map(settled, (10_000, 100, 15, 2, 0.1))
    assert fast.plan == enough.plan
    assert slow.plan.steps == fast.plan.steps < slower.plan.steps < hopeless.plan.steps
    assert fast.plan.budget > slow.plan.budget > slower.plan.budget == hopeless.plan.budget
    for tuner, mbps in ((slow, 15), (slower, 2)):
        assert 24 * tuner.plan.budget * 8e-6 / mbps < tuner.plan.steps * 0.1
    assert [each.exhausted for each in (fast, slower, hopeless)] == [False, False, True]


def test_a_setting_that_is_given_is_kept_and_the_others_make_up_for_it():
    assert settled(2, local_steps=2).plan.steps == 2
    assert settled(10, ratio=10).plan.budget == MODEL_BYTES // 10
    assert settled(10, ratio=10).plan.steps > settled(10).plan.steps
    assert settled(1000, codec="none").plan.steps > settled(1000).plan.steps


def test_a_short_run_gets_short_jobs_even_on_a_slow_link():
    assert settled(0.1, run_steps=60).plan.steps == settled(1000, run_steps=60).plan.steps <= 2


def test_a_link_with_room_gets_short_rounds_of_two_small_batches():
    def small(mbps, batch_size=128, **pinned):
        return settled(mbps, model_bytes=250_000, batch_size=batch_size, **pinned)

    assert (small(1000).plan.steps, small(1000).shortened_steps) == (0.5, 2)
    assert small(20).plan.steps == 0.5 < small(5).plan.steps < 2 < small(0.5).plan.steps
    assert small(20).plan.budget < small(1000).plan.budget
    for unchanged in small(1000, 32), small(1000, local_steps=2), small(1000, overlap=False):
        assert (unchanged.plan.steps, unchanged.shortened_steps) == (2, 0)


def test_a_large_models_updates_do_not_shrink_for_the_sake_of_short_rounds():
    assert settled(30, batch_size=128).plan.budget == settled(30).plan.budget


def test_rounds_are_not_shortened_where_packing_would_take_much_of_them():
    tuner = settled(1000, batch_size=128)
    assert tuner.shortened_steps
    for _ in range(3):
        tuner.observe([Exchange(50_000, 0.003)] * 8, turnaround_seconds=0.09)
        tuner.replan(members=8, step_seconds=0.1)
    assert (tuner.plan.steps, tuner.shortened_steps) == (2, 0)


def auto(mbps, workers=4, changes=(), rows=2000, **settings):
    net = {"mbps": mbps, "changes": list(changes)}
    return Bench(rows, method=AUTO, hidden=[64, 64], workers=workers, net=net, **settings).run()


def test_it_tunes_again_when_the_link_changes():
    bench = auto(100, changes=[{"at": 3, "mbps": 0.3}, {"at": 20, "mbps": 100}], epochs=8)
    before, *during, after = bench.logged("tuned")
    assert min(each["update_bytes"] for each in during) < before["update_bytes"] / 4
    assert after["update_bytes"] > before["update_bytes"] / 1.3
    assert before["at"] < 3 < during[0]["at"] < 10 < 20 < after["at"]
    assert 16_000 / 128 / 4 / bench.clock.now > 0.85


@pytest.mark.long
def test_it_splits_the_leader_only_if_tuning_is_not_enough():
    assert not auto(1, workers=16, epochs=8).logged("split", "survey")
    bench = auto(0.02, workers=16, epochs=8)
    assert bench.logged("split")
    assert sorted(bench.positions()) == list(range(16_000))


def test_the_learning_rate_follows_the_cluster_unless_it_is_given():
    adam = ["method=auto", "optimizer=adam", "method.outer=boost", "method.scale_lr=true"]
    one, eight = (configure([*adam, f"workers={count}"]) for count in (1, 8))
    assert (one.optimizer.name, one.learning_rate, one.outer_momentum) == ("adam", 0.001, 0)
    assert eight.learning_rate == pytest.approx(0.0015, rel=0.02)
    assert one.outer_boost == 1 < eight.outer_boost < 8
    assert configure([*adam, "workers=8", "lr=0.1"]).learning_rate == 0.1
    assert configure(["method=auto", "optimizer=sgd"]).optimizer.name == "sgd"
    assert configure(["workers=8"]).learning_rate == 0.01


@pytest.mark.parametrize("outer", ["boost", "boosted_momentum"])
def test_the_config_tells_the_constants_of_its_outer_optimiser(outer):
    config = configure(["method=auto", f"method.outer={outer}", "workers=8"])
    built = config.build_outer([(4, 4)])
    assert (config.outer_momentum, config.outer_boost) == (built.momentum, built.boost)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("method.codec=zip", "Choose from none, float16"),
        ("method.ratio=0.02", "write 50"),
        ("method.local_steps=0", "above 0"),
        ("method.local_steps=nan", "above 0"),
        ("method.outer_momentum=1", "below 1"),
        ("method.outer_boost=0", "above 0"),
        ("method.averaging=-1", "at least 0"),
        ("optimizer.warmup_steps=-1", "0 or more"),
        ("method=auto dispatch=static", "Use dispatch=dynamic"),
        ("method=auto cluster=sim cluster.timing_only=true", "method.codec=none"),
    ],
)
def test_bad_settings_name_the_remedy(arguments, message):
    with pytest.raises(BadInput, match=message):
        configure(arguments.split())


def test_one_slow_first_exchange_does_not_keep_updates_small():
    tuner = Tuner(MethodSettings(codec="lowrank", ratio=None, local_steps=1), 3_000_000, 1e4)
    budgets = []
    for seconds in (1.0, 0.1, 0.1):
        tuner.observe([Exchange(60_000, seconds)])
        tuner.replan(1, 1.0)
        budgets.append(tuner.plan.budget)
    assert (budgets[0], budgets[-1]) == (16_000, 18_000)
