"""Real ranks that die, freeze, stand by and lead, while the job goes on."""

import sys

import pytest
from launching import FOREVER, MPICH, WHEEL

# 36 batches at this pace take at least 4 s on 3 workers, however fast the machine is.
PACED = ("step_ms=1000", "epochs=5", "recovery.silence_seconds=1.5")
FREEZES_IN_A_GROUP = """
import os, signal, sys
from eddl.cli.train import main
from eddl.runtimes.mpi import library

def start_mpi(launcher, start=library.start_mpi):
    start(launcher)
    from eddl.runtimes.mpi.groups import Groups
    if launcher.rank == 4:
        Groups._create = lambda *_: os.kill(os.getpid(), signal.SIGSTOP)

sys.modules[main.__module__].start_mpi = start_mpi
sys.exit(main())
"""


def ranks_of(events):
    return [event["rank"] for event in events]


@pytest.mark.parametrize("method", ["lrs", pytest.param("auto", marks=pytest.mark.long)])
@pytest.mark.needs_64_bit  # for ULFM
def test_ulfm_survives_a_killed_sub_leader(train, small, method):
    """What is left of its group is a new one, which MPI can no longer make."""
    faults = "faults=[{kind:kill,rank:1,at:1}]"
    run = train(*small, *PACED, f"method={method}", "topology=1-2-5", faults).succeeds()
    assert 1 in ranks_of(run.logged("loss")) and not run.logged("restart")
    assert run.trained_each_entry_once().summary["topology"] == "1-2-4"


def test_a_worker_freezes_thaws_stands_by_and_returns(train, small, tmp_path):
    presence = ("presence.standby_file=busy-{rank}", "presence.nice=7")
    run = train(*small, *PACED, FOREVER, "workers=3", *presence).until_checkpoint()
    worker = run.rank(2)
    assert (run.rank(0).nice(), worker.nice()) == (run.process.nice(), 7)
    worker.suspend()
    run.until_event("loss", 2)
    worker.resume()
    run.until_event("join", 2)
    (tmp_path / "busy-3").touch()
    run.until_event("leave", 3)
    (tmp_path / "busy-3").unlink()
    run.until_event("join", 3).press_ctrl_c()
    positions = run.fails(1, "Interrupted, and saved").positions()
    assert positions == list(range(len(positions)))


@pytest.mark.parametrize("mpi", [WHEEL, MPICH], ids=["wheel", "mpich"])
def test_a_bare_mpirun_outlasts_a_worker_frozen_while_groups_are_made(train, small, mpi):
    program = (sys.executable, "-c", FREEZES_IN_A_GROUP)
    settings = (*small, *PACED, "epochs=1", "method=lrs", "topology=1-2-4")
    run = train(*settings, program=program, under=mpi.mpirun(5), env=mpi.environment()).succeeds()
    assert any(event["rank"] == 4 and event["regrouping"] for event in run.logged("loss"))
    run.trained_each_entry_once()


@pytest.mark.needs_64_bit  # for ULFM
def test_a_bare_mpirun_with_ulfm_outlasts_a_worker_but_not_rank_0(train, small):
    under = (*WHEEL.mpirun(4), "--with-ft", "ulfm")
    run = train(*small, *PACED, FOREVER, under=under).until_checkpoint()
    run.rank(2).kill()
    run.until_event("loss", 2).rank(0).kill()
    assert run.wait() != 0
    assert run.stderr.count("eddl: Rank 0 has died. resume=true") == 1
    epochs = f"epochs={run.checkpoint_samples // run.summary['train_rows'] + 1}"
    resumed = train("resume=true", epochs, "step_ms=null", under=WHEEL.mpirun(3))
    resumed.succeeds().trained_each_entry_once()


@pytest.mark.needs_64_bit  # for ULFM
def test_a_bare_mpirun_with_ulfm_ends_although_a_worker_stays_frozen(train, small):
    run = train(*small, *PACED, under=(*WHEEL.mpirun(4), "--with-ft", "ulfm")).until_checkpoint()
    run.rank(2).suspend()
    run.wait()
    assert run.trained_each_entry_once().summary["status"] == "finished"


def test_a_rank_that_stands_by_is_not_waited_for(train, small, tmp_path):
    (tmp_path / "busy-2").touch()
    run = train(*small, FOREVER, "presence.standby_file=busy-{rank}", "stop_after_jobs=3")
    assert run.succeeds().summary["jobs_per_worker"][1] == 0


@pytest.mark.needs_64_bit  # for ULFM
def test_with_no_worker_left_it_waits_saves_and_says_so(train, small):
    faults = "faults=[{kind:kill,rank:1,at:1},{kind:leave,rank:2,at:1}]"
    run = train(*small, *PACED, faults, "recovery.wait_seconds=1")
    run.fails(1, "No worker is left, and none came within 1 s.*saved.*resume=true")
    assert run.summary["status"] == "interrupted"
    assert run.checkpoint_samples == run.summary["samples_trained"]
    train("resume=true", "step_ms=null").succeeds().trained_each_entry_once()


@pytest.mark.parametrize("method", ["sync", "auto"])
@pytest.mark.needs_64_bit  # for ULFM
def test_the_strongest_rank_leads_until_it_is_killed(train, small, method):
    settings = (*small, *PACED, f"method={method}", "workers=3", "step_ms=[1000,50,1000]")
    run = train(*settings, "leader=auto", FOREVER).until_event("handover", 2).until_checkpoint()
    run.rank(2).kill()
    run.until_event("handover", 0).press_ctrl_c()
    positions = run.fails(1, "Interrupted, and saved").positions()
    assert len(set(positions)) == len(positions) == run.checkpoint_samples
