"""Learning-rate schedules under every method, and flips and shifts."""

import numpy as np
import pytest
from launching import Results

from eddl import BadInput
from eddl.data.augmentation import augmented
from eddl.nn import OptimizerSettings, optimizers

METHODS = {
    **dict.fromkeys(
        ("sync", "async", "ssp", "auto", "gosgd", "edgegossip", "diloco", "fedbuff"), ()
    ),
    **dict.fromkeys(("fedavg", "fedprox", "scaffold", "fedadam"), ("rounds=12",)),
    "lrs": ("topology=1-2-4", "method.aggregation=async"),
    "adaptive_tau": ("method.budget_seconds=0.5", "method.tau=2"),
    "examples/ring/method.yaml": (),
}


@pytest.mark.parametrize("method", METHODS)
def test_the_rate_falls_from_its_value_to_nearly_nothing(
    simulated, small, monkeypatch, request, method
):
    rates, step = [], optimizers.AdamW.step
    monkeypatch.setattr(
        optimizers.AdamW, "step", lambda self, *v: (rates.append(self.lr), step(self, *v))
    )
    name = request.config.rootpath / method if "/" in method else method
    schedule = ("optimizer=adamw", "lr=0.001", "optimizer.schedule=linear")
    simulated(
        *small,
        f"method={name}",
        "workers=4",
        "step_ms=50",
        "epochs=12",
        *schedule,
        *METHODS[method],
    )
    assert rates[0] == pytest.approx(0.001, rel=0.05) and 0 <= min(rates) < 0.0002
    assert 0.0004 < np.mean(rates) < 0.0007
    assert np.corrcoef(rates, range(len(rates)))[0, 1] < -0.95


def test_the_shapes():
    def shares(name, **more):
        return [OptimizerSettings(schedule=name, **more).lr_share(done / 4) for done in range(5)]

    assert shares("cosine") == pytest.approx([1, 0.85355, 0.5, 0.14645, 0], abs=1e-5)
    assert shares("step") == pytest.approx([1, 1, 0.1, 0.01, 0.01])
    assert shares("linear", final_share=0.2) == pytest.approx([1, 0.8, 0.6, 0.4, 0.2])


def test_flips_and_shifts_give_every_view_and_no_other():
    image = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
    views = augmented(np.tile(image, (500, 1, 1, 1)), True, 1, np.random.default_rng(0))
    padded = [np.pad(each, [(0, 0), (1, 1), (1, 1)]) for each in (image, image[:, :, ::-1])]
    expected = {
        each[:, y : y + 3, x : x + 4].tobytes()
        for each in padded
        for y in range(3)
        for x in range(3)
    }
    assert {view.tobytes() for view in views} == expected


def test_flips_reach_training_but_not_scoring_and_repeat(simulated, small, tmp_path):
    labels, images = np.arange(200) % 2, np.zeros((200, 6, 6), np.uint8)
    images[np.arange(200), :, 5 * labels] = 255  # only its side tells the class
    np.savez(tmp_path / "sides.npz", x=images, y=labels)
    usual = ("data=file", f"data.path={tmp_path}/sides.npz", "model=svm", "batch_size=16")
    plain, flipped = (Results(simulated(*usual, f"data.flip={flip}")) for flip in (False, True))
    assert (
        plain.table("jobs")["loss"][-10:].mean()
        < 0.1
        < 0.4
        < flipped.table("jobs")["loss"][-10:].mean()
    )
    assert np.array_equal(Results(simulated(*usual, "data.flip=true")).weights, flipped.weights)
    with pytest.raises(BadInput, match="need images"):
        simulated(*small, "data.shift=2")
