"""What the page is told, without a browser."""

import shutil

import pytest

from eddl import Results
from eddl.watch.runs import MOST_RUNS, Runs
from eddl.watch.view import View

BASE = "step_ms=400", "workers=6", "epochs=20", "checkpoint_seconds=0.5"


@pytest.mark.parametrize(
    ("settings", "away"),
    [
        ("faults=[{kind:kill,rank:2,at:1},{kind:join,at:3}]", []),
        ("faults=[{kind:kill,rank:2,at:1},{kind:join,at:3}] method=fedavg", []),
        ("faults=[{kind:kill,rank:1,at:1}] topology=1-1-2-6 net.mbps=100", [1]),
        ("faults=[{kind:kill,rank:0,at:1}] topology=1-2-6 net.mbps=100", []),
        ("faults=[{kind:host_loss,rank:0,at:2}]", [0]),
        ("faults=[{kind:host_loss,rank:3,at:1},{kind:kill,rank:0,at:5}]", [3]),
        ("method=async leader=auto net.mbps=[5,10,50,10,10,10,10]", []),
    ],
)
def test_the_topology_is_the_summary_s(simulated, small, settings, away):
    run = simulated(*small, *BASE, *settings.split())
    topology, summary = View(run).state(with_samples=False)["topology"], Results(run).summary
    assert (topology["name"], [each["rank"] for each in topology["away"]]) == (
        summary["topology"],
        away,
    )
    assert "did not come back" not in " ".join(summary["warnings"])


def test_a_rare_event_outlasts_common_ones(simulated, small):
    stale = "method=async", "method.max_staleness=3", "faults=[{kind:kill,rank:2,at:0.2}]"
    run = simulated(*small, *BASE, *stale)
    state, logged = View(run).state(with_samples=False), Results(run).summary["events"]
    kinds = [event["kind"] for event in state["events"]]
    dropped = sum(event["kind"] == "stale" for event in logged)
    assert "loss" in kinds and dropped > 40
    assert kinds.count("stale") + state["earlier_events"]["stale"] == dropped


def test_a_folder_that_comes_to_hold_another_run(simulated, small, tmp_path):
    view = View(folder := tmp_path / "run")
    for run in simulated(*small, "epochs=1"), simulated("model=svm", "epochs=1", "step_ms=10"):
        shutil.rmtree(folder, ignore_errors=True)
        assert view.state()["status"] == "waiting"
        shutil.copytree(run, folder)
        state, fresh = view.state(), View(run).state()
        assert state["samples"] and state | {"title": str(run)} == fresh


def test_a_folder_of_runs_shows_the_newest_and_outlasts_a_damaged_one(simulated, small, tmp_path):
    runs = Runs([tmp_path])
    for number in range(MOST_RUNS + 2):
        shutil.copytree(simulated(*small, "epochs=1"), tmp_path / f"{number:02}")
    (tmp_path / "00" / "summary.json").write_text('{"format_version": 1}')
    state = runs.state(with_samples=False, chosen=str(tmp_path / "11"))
    assert (state["title"], state["hidden_runs"]) == (str(tmp_path / "11"), 2)
    assert [each["status"] for each in state["runs"]] == ["unreadable", *["finished"] * 9]
