"""A few steady rounds must foretell a whole run. The simulator can afford to check that."""

import numpy as np
import pytest

SIMULATED = ("only=time", "cluster=sim", "cluster.timing_only=true")


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("batch_time", "workers=1,4,16"),
        ("batch_size", "workers=8"),
        ("lrs", "seeds=1"),
        ("static_dynamic", "seeds=1"),
    ],
)
def test_the_quick_scale_foretells_whole_runs(lab, name, points):
    settings = (f"sweep={name}", *SIMULATED, points, "epochs=10")
    lab(*settings, "name=short")
    lab(*settings, "name=whole", "stop_after_jobs=null")
    short, whole = lab.load(f"{name}.short"), lab.load(f"{name}.whole")
    assert short.extrapolated.all() and not whole.extrapolated.any()
    errors = short.train_seconds / whole.train_seconds - 1
    assert (errors.abs() <= np.where(short.method == "sync", 0.02, 0.15)).all()
