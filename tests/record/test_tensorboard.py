"""What TensorBoard's own reader finds in a run's folder."""

import numpy as np
import pytest

from eddl import BadInput, Results

accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def assert_has_the_curve(folder):
    assert len(list(folder.rglob("*tfevents*"))) == 1
    log, curve = accumulator.EventAccumulator(str(folder / "tensorboard")), Results(folder).curve
    log.Reload()
    tags = {"test/accuracy": "accuracy", "test/loss": "test_loss", "cost/bytes_up": "bytes_up"}
    for tag, column in tags.items():
        times, steps, values = np.array(
            [(e.wall_time, e.step, e.value) for e in log.Scalars(tag)]
        ).T
        assert steps.tolist() == curve.samples.tolist()
        assert values.tolist() == curve[column].astype(np.float32).tolist()
        assert times - times[0] == pytest.approx([*curve.seconds - curve.seconds[0]], abs=1e-5)
    assert "test/r2" not in log.Tags()["scalars"]


@pytest.mark.parametrize(
    "settings",
    [
        "method=fedavg",
        "method=gosgd",
        "faults=[{kind:kill,rank:0,at:1.7}] checkpoint_seconds=1 score_every_epochs=0.2",
    ],
)
def test_it_gives_back_the_curve_and_changes_nothing(simulated, small, settings):
    plain = (*small, "step_ms=200", "epochs=4", *settings.split())
    logged = simulated(*plain, "tensorboard=true")
    assert_has_the_curve(logged)
    for key in ("train_seconds", "weights_sha256"):
        assert Results(logged).summary[key] == Results(simulated(*plain)).summary[key]


def test_real_ranks_write_one_file_through_a_resume(train, small):
    train(*small, "epochs=2", "tensorboard=true").succeeds()
    run = train("resume=true", "epochs=4").succeeds()
    assert len(Results(run.path).curve) == 4
    assert_has_the_curve(run.path)


def test_without_the_extra_nothing_is_trained(simulated, small, monkeypatch):
    monkeypatch.setattr("eddl.errors.find_spec", lambda module: None)
    with pytest.raises(BadInput, match=r"pip install '.\[tensorboard\]'"):
        simulated(*small, "tensorboard=true")
