"""Links that go down and hosts that come and go, for real."""

import pytest
from launching import FOREVER

RUN = ("cluster=testbed", "net.mbps=100", "workers=3", "step_ms=1000", "epochs=5")


@pytest.mark.long
def test_a_worker_is_cut_off_for_good(train, small):
    run = train(*small, *RUN, "method=async", "faults=[{kind:cut,rank:2,at:1}]").succeeds()
    assert run.trained_each_entry_once().logged("overdue", "loss")
    assert run.stderr == ""


def test_a_worker_is_cut_off_and_comes_back(train, small):
    faults = "faults=[{kind:cut,rank:2,at:1},{kind:join,rank:2,at:6}]"
    run = train(*small, *RUN, FOREVER, "method=auto", "recovery.silence_seconds=1", faults)
    run.until_event("loss", 2).until_event("join", 2).press_ctrl_c()
    run.fails(1, "Interrupted, and saved")
    assert not run.logged("restart")


@pytest.mark.long
def test_a_run_may_end_in_the_middle_of_a_copy(train):
    """The checkpoint needs over 40 s to reach rank 1, and the updates next to none."""
    model = ("method.codec=topk", "method.ratio=1000", "batch_size=2048", "cluster=testbed")
    train(*model, "net.mbps=1000", "epochs=1").succeeds()
    slow = "net.changes=[{at:0,mbps:1,rank:1}]"
    run = train("resume=true", "epochs=2", "recovery.copy=true", slow, "step_ms=50").succeeds()
    _, keeper, other = (each["received_bytes"] for each in run.summary["net"]["counters"])
    assert keeper - other > 50_000, "the copy had begun"
    assert not (run.path / "copy.zip").exists(), "and had not ended"


def test_the_leader_s_host_is_lost_and_a_new_one_joins(train, small):
    faults = "faults=[{kind:host_loss,rank:0,at:1},{kind:join,at:2}]"
    run = train(*small, *RUN, "checkpoint_seconds=0.2", faults).succeeds()
    hosts = [rank["host"] for rank in run.trained_each_entry_once().summary["ranks"]]
    assert hosts == ["node1", "node2", "node3", "node4"]
    assert run.logged("handover")[0]["rank"] == 1
