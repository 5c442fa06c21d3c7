"""Ranks that round differently: the leader has this machine's C library, and one worker Debian 13's
with OpenBLAS's oldest x86-64 kernels. The other worker is like the leader.
"""

import pytest
from launching import EDDL_TRAIN, WHEEL
from systems import AMD64, seed_that_differs

from eddl.codecs import CODECS

pytestmark = [pytest.mark.long, pytest.mark.needs_64_bit]

# One for each protocol, and each that keeps a state on workers.
METHODS = ("sync", "async", "lrs", "auto", "scaffold", "diloco", "adaptive_tau", "edgegossip")
ENOUGH = {"adaptive_tau": ["method.budget_seconds=3", "method.tau=10"], "lrs": ["topology=1-1-2"]}


@pytest.fixture(scope="module")
def settings(small):
    return (*small, "epochs=10", f"seed={seed_that_differs(AMD64)}")


def train_mixed(train, *settings):
    other = f'OPENBLAS_CORETYPE=Nehalem exec {AMD64.bin() / "eddl-train"} "$@"'
    script = f'if [ $OMPI_COMM_WORLD_RANK = 1 ]; then {other}; fi; exec {EDDL_TRAIN} "$@"'
    run = train(*settings, under=WHEEL.mpirun(3), program=("sh", "-c", script, "sh"))
    assert run.succeeds().summary["accuracy"] > 0.8
    assert set(run.table("jobs")["worker"]) == {1, 2}
    return run.summary


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_method(train, settings, method):
    train_mixed(train, *settings, f"method={method}", *ENOUGH.get(method, []))


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec(train, settings, codec):
    assert train_mixed(train, *settings, f"method.codec={codec}")["first_weights_sent"]
