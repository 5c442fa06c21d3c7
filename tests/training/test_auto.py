"""method=auto under a real mpirun."""

import os

import h5py
import pytest
from launching import FOREVER


@pytest.mark.parametrize(
    "shape", ["workers=3", pytest.param("topology=1-2-4", marks=pytest.mark.long)]
)
def test_it_learns_says_what_it_chose_and_sends_little(train, small, shape):
    run = train(*small, "model.hidden=[512,512]", "method=auto", shape, "epochs=6").succeeds()
    summary = run.summary
    assert summary["accuracy"] > 0.85
    assert run.positions() == list(range(6 * summary["train_rows"]))
    assert "local steps" in run.stdout
    rounds = len(set(run.table("jobs")["applied_at"]))
    assert summary["leader_bytes"] < rounds * 4 * summary["parameters"] / 3


def test_the_codecs_and_the_outer_optimiser_go_on_from_a_checkpoint(train, small):
    run = train(*small, "method=auto", FOREVER, "checkpoint_seconds=0.05").until_checkpoint()
    run.until(lambda: len(list(run.path.glob("residuals/*.npz"))) == 2, "the residuals")
    run.press_ctrl_c()
    run.fails(1, "Interrupted")
    with h5py.File(run.path / "checkpoint.h5") as file:
        assert file["optimizer/outer_velocity"][:].any()
    rows = run.summary["train_rows"]
    epochs = run.checkpoint_samples // rows + 5
    resumed = train("resume=true", f"epochs={epochs}", "workers=3").succeeds()
    ranks = resumed.summary["ranks"][1:]
    assert [rank["residual_restored"] for rank in ranks] == [True, True, False]
    assert resumed.positions() == list(range(epochs * rows))
    assert resumed.summary["accuracy"] > 0.85


def test_divergence_under_a_codec_is_one_message(train, small):
    train(*small, "method=auto", "optimizer=sgd", "lr=1e20").fails(1, "diverged")


@pytest.mark.parametrize(("pace", "overlap"), [("step_ms=null", False), ("step_ms=5", True)])
def test_workers_that_take_turns_on_a_core_do_not_run_ahead(train, small, pace, overlap):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    run = train(*small, "method=auto", "workers=2", pace, "epochs=2", under=one_core).succeeds()
    assert {e["overlap"] for e in run.summary["events"] if e["kind"] == "tuned"} == {overlap}
    assert run.summary["config"]["method"]["overlap"] is None
