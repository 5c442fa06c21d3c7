"""A few steady rounds must foretell a whole run. The simulator can afford to check that."""

import numpy as np
import pytest

SIMULATED = ("only=time", "cluster=sim", "cluster.timing_only=true")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("batch_time", marks=pytest.mark.long),
        pytest.param("batch_size", marks=pytest.mark.long),
        pytest.param("lrs", marks=pytest.mark.long),
        "static_dynamic",
    ],
)
def test_the_quick_scale_foretells_whole_runs(lab, name):
    lab(f"sweep={name}", *SIMULATED, "name=short")
    lab(f"sweep={name}", *SIMULATED, "name=whole", "stop_after_jobs=null")
    short, whole = lab.load(f"{name}.short"), lab.load(f"{name}.whole")
    assert short.extrapolated.all() and not whole.extrapolated.any()
    errors = short.train_seconds / whole.train_seconds - 1
    assert (errors.abs() <= np.where(short.method == "sync", 0.02, 0.15)).all()
