import numpy as np
import pytest
from launching import DEBIAN_OPEN_MPI, FOREVER, MPICH, WHEEL

SMALL = ("model=mlp", "model.hidden=[64]", "epochs=2")


@pytest.mark.parametrize("mpi", [WHEEL, MPICH, DEBIAN_OPEN_MPI], ids=["wheel", "mpich", "ompi4"])
def test_uneven_groups_train_each_entry_once(train, mpi):
    run = train(*SMALL, "method=lrs", "topology=1-2-5", env=mpi.environment()).succeeds()
    assert run.summary["topology"] == "1-2-5"
    assert min(run.summary["jobs_per_worker"]) > 0
    assert run.positions() == list(range(2 * 6656))


def test_three_sync_levels_match_the_flat_cluster(train):
    deep = train(*SMALL, "topology=1-1-2-6", out="deep").succeeds()
    flat = train(*SMALL, "workers=6", "cluster=sim", out="flat").succeeds()
    np.testing.assert_allclose(deep.weights, flat.weights, atol=1e-5)
    assert deep.summary["leader_bytes"] < flat.summary["leader_bytes"] / 4


def test_a_grouped_run_stops_and_resumes_with_another_topology(train):
    run = train(*SMALL, FOREVER, "method=lrs", "topology=1-2-4").until_checkpoint()
    run.press_ctrl_c()
    run.fails(1, "Interrupted, and saved")
    epochs = int(run.positions()[-1]) // 6656 + 2
    resumed = train("resume=true", "topology=auto", f"epochs={epochs}").succeeds()
    assert resumed.positions() == list(range(epochs * 6656))


def test_a_topology_that_does_not_fit_mpirun_shows_one_that_does(train):
    run = train("method=lrs", "topology=1-4-16", under=WHEEL.mpirun(5))
    run.fails(2, "needs 17 ranks.*use topology=1-2-4")
