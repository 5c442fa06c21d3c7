"""A result that should not be trusted says so, and a sound one says nothing."""

import re

import pytest
from launching import Results

from eddl.cli.compose import configure
from eddl.config.effect import BY_KEY
from eddl.config.overrides import KEYS, groups

SMALL = ("model.hidden=[16]", "step_ms=200", "workers=4")


@pytest.fixture
def run(simulated, small):
    return lambda settings: Results(simulated(*small, *SMALL, *settings.split())).summary


def kills(*ranks):
    return f"faults=[{','.join(f'{{kind:kill,rank:{rank},at:0}}' for rank in ranks)}]"


@pytest.mark.parametrize("method", groups()["method"])
def test_a_sound_run_has_no_warning(run, method):
    assert run(f"method={method}")["warnings"] == []


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ("lr=50 epochs=2", "not clearly better than the 33.3% of always naming the largest"),
        (f"method=gosgd {kills(1, 2, 3)}", r"Ranks \[1, 2, 3\] were lost.*only 25% of the entries"),
        (f"method=adaptive_tau {kills(2)}", r"Ranks \[2\] were lost"),
        (kills(1, 2, 3), "3 of 4 workers were gone"),
        ("method=async method.max_staleness=0", "thrown away as too stale"),
        ("faults=[{kind:kill,rank:0,at:24}] step_ms=4000 checkpoint_seconds=99 epochs=2 workers=1 "
         "stop_after_jobs=1", "faults had no effect from its entry at 24 s"),
        ("net.mbps=10 net.changes=[{at:900,mbps:1}]", "net.changes had no effect"),
        ("method=adaptive_tau step_ms=[200,200,200,200000]", r"Ranks \[4\] were too slow"),
        ("method=adaptive_tau step_ms=200000", "took 50.0 s, although method.budget_seconds=15"),
        ("method=gosgd net.mbps=0.01 method.probability=1 batch_size=4", "could not carry"),
        ("checkpoint_seconds=999 step_ms=8000 epochs=2 "
         "faults=[{kind:kill,rank:0,at:9},{kind:kill,rank:0,at:23},{kind:kill,rank:0,at:37}]",
         "Restarts undid"),
        ("method.ratio=7", "method.ratio=7 has no effect. It applies only to method.codec=topk"),
    ],
)  # fmt: skip
def test_a_doubtful_run_says_why(run, settings, warning):
    assert re.search(warning, " ".join(run(settings)["warnings"]))


def test_losing_a_few_workers_of_one_model_is_no_cause_for_doubt(run):
    assert run(kills(1))["warnings"] == []


def test_real_ranks_show_their_warnings_too(train, small):
    never = "faults=[{kind:kill,rank:1,at:9000}]"
    run = train(*small, "epochs=1", "method.mixing=0.3", never).succeeds()
    assert len(run.summary["warnings"]) == 2
    assert all(f"warning: {warning}" in run.stdout for warning in run.summary["warnings"])
    assert run.stdout.index("method.mixing=0.3 has no effect") < run.stdout.index("epoch 1.0")


# A setting, others beside which it does nothing, and others beside which it acts.
CASES = [
    ("optimizer.momentum=0.1", "optimizer=adam", ""),
    ("optimizer.beta1=0.1", "method=auto", "method=auto optimizer=adam"),
    ("optimizer.default_lr=0.1", "lr=0.02", ""),
    ("method.scale_lr=true", "lr=0.02", ""),
    ("model.svm_lambda=1", "", "model=svm model.hidden=[]"),
    ("model.default_weight_decay=0.1", "method=auto", ""),
    ("epochs=1", "method=adaptive_tau method.budget_seconds=1", ""),
    ("method.mixing=0.1", "", "method=ssp"),
    ("method.mixing=0.1", "method.group_aggregation=async", "method=lrs"),
    ("method.staleness_decay=1", "", "topology=1-2-4 method.group_aggregation=async"),
    ("method.staleness_bound=0", "method=async", "method=ssp step_ms=[9,9,9,90]"),
    ("method.group_aggregation=async", "", "topology=1-2-4"),
    ("method.default_topology=1-2-4", "topology=1-1-4", "method=async"),
    ("leader=auto", "workers=1", "net.mbps=[1,100,100,100,100]"),
    ("method.sized_batches=true", "method.local_steps=2", "step_ms=[9,9,9,90]"),
    ("method.ratio=3", "method.codec=int8", "method.codec=topk"),
    ("method.link_share=0.001", "method.codec=topk net.mbps=1", "method=auto net.mbps=1"),
    ("method.max_tau=2", "method=adaptive_tau method.tau=5", "method=adaptive_tau"),
    ("method.probability=1", "method=gosgd method.gossip_every=epoch", "method=gosgd"),
    ("method.least_throughput=999", "method=gosgd", "method=edgegossip step_ms=[9,9,9,900]"),
    ("net.duplex=half", "", "net.mbps=1 method=async"),
    ("net.duplex=half", "net.mbps=1 net.medium=shared", "net.mbps=0.01 method=async"),
    ("net.latency_ms=5", "workers=0", ""),
]


@pytest.mark.parametrize(("setting", "idle", "acting"), CASES)
def test_a_setting_gets_a_warning_exactly_where_it_changes_nothing(run, setting, idle, acting):
    for others, changes in ((idle, False), (acting, True)):
        plain, changed = run(f"epochs=2 {others}"), run(f"epochs=2 {others} {setting}")
        same = all(plain[key] == changed[key] for key in ("weights_sha256", "train_seconds"))
        warned = any(each.startswith(f"{setting} has no effect") for each in changed["warnings"])
        assert (same, warned) == (not changes, not changes), others


def test_the_conditions_name_real_settings():
    assert BY_KEY.keys() <= KEYS.keys()


@pytest.mark.parametrize("group", ["method=auto", "device=rpi3", "optimizer=adam", "model=lenet"])
def test_a_name_alone_does_not_choose_a_group_s_option(group):
    [warning] = configure([group.replace("=", ".name=")]).without_effect.values()
    assert warning.endswith(f"Write {group}.")
    assert not configure([group, group.replace("=", ".name=")]).without_effect


@pytest.mark.parametrize(
    "settings",
    ["method=auto optimizer=sgd", "method.name=mine", "cluster.name=sim", "topology=null"],
)
def test_what_the_user_did_not_change_in_vain_gets_no_warning(settings):
    assert not configure(settings.split()).without_effect
