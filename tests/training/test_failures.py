"""Whatever goes wrong: one message, the right exit code, no hang, and the checkpoint intact."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import EDDL_TRAIN, FOREVER, MPICH, WHEEL
from systems import I386

from eddl.record.hdf5 import read_checkpoint

FAULTY_RANK = (sys.executable, Path(__file__).with_name("faulty_rank.py"))
GRADIENT = "eddl.nn.network:Network.gradient"


def assert_intact(folder):
    checkpoint = read_checkpoint(folder / "checkpoint.h5")
    assert checkpoint.progress.samples and np.isfinite(checkpoint.weights).all()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("epoch=3", "epoch is not a setting. Did you mean epochs"), ("lr=-1", "lr=-1.0 must be")],
)
@pytest.mark.parametrize("bare", [False, True], ids=["self-launched", "bare"])
def test_a_bad_setting(train, bare, setting, message):
    run = train(setting, under=WHEEL.mpirun(3) if bare else ()).fails(2, message)
    assert not run.path.exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (None, "apps.csv"),
        (lambda text: gzip.compress(text)[:-500], "truncated"),
        (lambda text: text + b"1,2,oops,4,5,6,7,8,9,1,2,3,benign\n", "(?=.*377)(?=.*f2)"),
        (lambda text: text.replace(b"adware", b"benign").replace(b"spyware", b"benign"), "class"),
    ],
    ids=["missing", "truncated", "bad cell", "one class"],
)
def test_a_bad_file(train, table, tmp_path, spoil, message):
    if spoil:
        (tmp_path / "apps.csv").write_bytes(spoil(table.read_bytes()))
    run = train("data=file", "data.path=apps.csv", "workers=1").fails(2, message)
    assert not run.path.exists()


def test_a_model_that_does_not_fit_the_data(train):
    train("model=lenet", under=WHEEL.mpirun(3)).fails(2, "lenet needs images")


@pytest.mark.parametrize("method", ["sync", "async"])
def test_a_loss_that_turns_nan(train, small, method):
    good = train(*small, f"method={method}", "epochs=1", "workers=0").succeeds()
    before = good.files()["checkpoint.h5"]
    run = train("resume=true", "epochs=2", "workers=2", "lr=1e20").fails(1, "diverged.*lower lr")
    assert run.summary["status"] == "failed"
    assert run.files()["checkpoint.h5"] == before


@pytest.mark.parametrize(
    ("mpi", "rank", "target", "message"),
    [
        (WHEEL, 2, GRADIENT, "Rank 2 on .*ZeroDivisionError"),
        (MPICH, 1, GRADIENT, "Rank 1 on .*ZeroDivisionError"),
        (WHEEL, 0, "eddl.nn.optimizers:Sgd.step", "ZeroDivisionError.*traceback=true"),
    ],
    ids=["worker", "worker under MPICH", "leader"],
)
def test_an_exception_in_a_rank(train, small, tmp_path, mpi, rank, target, message):
    program = (*FAULTY_RANK, rank, target, "now")
    run = train(*small, FOREVER, under=mpi.mpirun(3), program=program, env=mpi.environment())
    run.until_checkpoint()
    (tmp_path / "now").touch()
    assert run.fails(1, message).summary["status"] == "failed"
    assert_intact(run.path)


def test_an_exception_while_a_worker_starts(train, small):
    program = (*FAULTY_RANK, 1, "eddl.protocols.jobs.worker:Worker.__init__", ".")
    train(*small, under=WHEEL.mpirun(3), program=program).fails(1, "Rank 1 on .*ZeroDivision")


@pytest.mark.long
def test_a_failed_start_never_exits_with_0_under_32_bit_mpich(train):
    """Its launcher loses the exit code of ranks that finalize, in about every second job."""
    under, program = (I386.bin() / "mpirun", "-n", 2), [I386.bin() / "eddl-train"]
    for _ in range(8):
        train("lr=-1", under=under, program=program).fails(2, "lr=-1.0 must be")


@pytest.mark.long
def test_one_rank_that_cannot_start_mpi_ends_the_job_under_mpich(train, small):
    spoiled = '[ $PMI_RANK = 1 ] && export PYTHONPATH=spoiled; exec "$@"'
    (train.folder / "spoiled").mkdir()
    (train.folder / "spoiled" / "mpi4py.py").write_text("raise MemoryError")
    program = ("sh", "-c", spoiled, "sh", EDDL_TRAIN)
    run = train(*small, under=MPICH.mpirun(2), program=program, env=MPICH.environment())
    run.fails(1, "Rank 1 on .*Out of memory")


def test_a_traceback_when_asked_for(train, small):
    program = (*FAULTY_RANK, 1, GRADIENT, ".")
    run = train(*small, "traceback=true", under=WHEEL.mpirun(2), program=program)
    assert run.wait() == 1
    assert "Traceback" in run.stderr and "in faulty" in run.stderr


# The disk exists only in the namespace, so the script fills it and copies the run out.
ON_A_SMALL_DISK = """
mount -t tmpfs -o size=4m tmpfs disk
"$@" &
until [ -e disk/run/run.h5 ] || ! kill -0 $!; do sleep 0.05; done
while kill -0 $!; do cat /dev/zero >> disk/filler; sleep 0.05; done 2> /dev/null
wait $!
code=$?
cp -r disk/run saved
exit $code
"""


def test_a_full_disk(train, small, tmp_path):
    unshare = ["unshare", "-Urm"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs unprivileged user namespaces")
    (tmp_path / "disk").mkdir()
    under = (*unshare, "sh", "-c", ON_A_SMALL_DISK, "sh")
    run = train(*small, FOREVER, "step_ms=50", under=under, out="disk/run")
    run.fails(1, "Cannot write disk/run/.*No space left")
    assert_intact(tmp_path / "saved")
    assert not list((tmp_path / "saved").glob(".*"))
