"""Signals, kills, and resuming after them."""

import os
import signal

import pytest
from launching import FOREVER, MPICH, WHEEL, wait_until
from small_table import TRAIN_ROWS


def resume(train, run):
    """Go on to the end of the epoch after the one that the checkpoint is in."""
    epochs = run.checkpoint_samples // TRAIN_ROWS + 2
    resumed = train("resume=true", f"epochs={epochs}", "step_ms=null").succeeds()
    jobs = resumed.table("jobs")
    assert jobs["samples"].sum() == resumed.summary["samples_trained"] == epochs * TRAIN_ROWS
    assert len(set(jobs["position"])) == len(jobs["position"])
    assert [event["kind"] for event in resumed.summary["events"]].count("resumed") == 1
    return resumed


@pytest.mark.parametrize("optimizer", [pytest.param("sgd", marks=pytest.mark.long), "adam"])
def test_a_seed_repeats_bit_for_bit_across_a_kill(train, small, optimizer):
    settings = (*small, f"optimizer={optimizer}", "workers=3", "seed=3")
    # Uneven paces change the order in which updates arrive. The checkpoint falls within an epoch.
    killed = train(*settings, FOREVER, "step_ms=[400,10,100]", "checkpoint_seconds=0.1")
    killed.until_checkpoint().kill()
    resumed = resume(train, killed).summary
    whole = train(*settings, f"epochs={resumed['config']['epochs']}", out="whole").succeeds()
    assert resumed["weights_sha256"] == whole.summary["weights_sha256"]


@pytest.mark.parametrize(
    ("bare", "how", "method"),
    [
        (False, "ctrl-c", "sync"),
        (True, "sigterm", "async"),
        pytest.param(True, "ctrl-c", "sync", marks=pytest.mark.long),
        pytest.param(False, "sigterm", "async", marks=pytest.mark.long),
    ],
)
def test_a_request_to_stop_leaves_a_resumable_run(train, small, bare, how, method):
    under = WHEEL.mpirun(3) if bare else ()
    run = train(*small, FOREVER, f"method={method}", "step_ms=50", under=under).until_checkpoint()
    run.press_ctrl_c() if how == "ctrl-c" else run.process.terminate()
    if bare:
        assert run.wait() != 0
    else:
        run.fails(1, "Interrupted.* out=run resume=true")
        assert run.summary["accuracy"] is not None
        assert run.summary["samples_trained"] == run.checkpoint_samples
    assert run.summary["status"] == "interrupted"
    resume(train, run)


def test_ctrl_c_under_mpich(train, small):
    run = train(*small, FOREVER, "step_ms=50", env=MPICH.environment()).until_checkpoint()
    run.press_ctrl_c()
    assert run.fails(1, "Interrupted").summary["status"] == "interrupted"


def test_ctrl_c_while_the_ranks_start(train, small):
    run = train(*small, FOREVER)
    run.until(lambda: len(run.descendants()) > 3, "the ranks").press_ctrl_c()
    run.fails(1, "Interrupted")


@pytest.mark.parametrize(
    "cluster",
    ["sim", *(pytest.param(name, marks=pytest.mark.long) for name in ("local", "testbed"))],
)
def test_an_ignored_sigint_or_sighup_stays_ignored(train, small, cluster):
    """As for `nohup eddl-train &` in a script."""
    under = ("sh", "-c", 'trap "" INT; exec nohup "$@"', "sh")
    settings = (FOREVER, f"cluster={cluster}", "step_ms=50", "checkpoint_seconds=0.2")
    run = train(*small, *settings, under=under).until_checkpoint()
    run.press_ctrl_c()
    os.killpg(run.process.pid, signal.SIGHUP)
    for _ in range(6):  # a run that stops writes one more checkpoint, or two
        samples = run.checkpoint_samples
        run.until(lambda before=samples: run.checkpoint_samples > before, "a later checkpoint")
    run.process.terminate()
    run.fails(1, "Interrupted, and saved")


def test_sigkill_of_eddl_train_leaves_no_rank(train, small):
    run = train(*small, FOREVER, "step_ms=50").until_checkpoint()
    assert len(run.descendants()) >= 4
    run.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not run.descendants(), "the ranks to end")


def test_a_folder_in_use_is_refused(train, small):
    first = train(*small, FOREVER, "step_ms=50", "workers=0").until_checkpoint()
    train("resume=true").fails(2, "Another run is using")
    assert first.process.poll() is None
