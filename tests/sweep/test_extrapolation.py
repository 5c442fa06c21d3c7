"""A few steady rounds must foretell a whole run. The simulator can afford to check that."""

import pytest

PAPER = ("cluster=sim", "cluster.timing_only=true", "device=odroid_xu4", "net.duplex=half")


@pytest.mark.parametrize(
    "grid",
    [
        ("method=sync,async", "workers=1,6,16", "net.mbps=100,1000"),
        ("method=lrs", "topology=auto,1-4-16", "workers=16", "net.mbps=100"),
        ("method=async", "dispatch=static,dynamic", "step_ms=[1100,1100,3300]", "workers=3"),
    ],
)
def test_three_jobs_a_worker_foretell_ten_epochs(lab, grid):
    lab("--multirun", *PAPER, *grid, "stop_after_jobs=3,null", "name=both")
    table = lab.load("multirun.both")
    short, whole = (table.train_seconds[table.extrapolated == each] for each in (True, False))
    assert len(short) == len(whole) > 1
    assert list(short) == pytest.approx(list(whole), rel=0.05)
