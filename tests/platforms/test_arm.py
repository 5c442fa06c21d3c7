"""ARM ranks under qemu, on boards that are namespaces with real sshd servers."""

import pytest
from boards import INTERFACES, assert_ended_well, shipped_hostfile
from launching import BIN, Results
from systems import ARM64, ARMHF, seed_that_differs

pytestmark = [pytest.mark.long, pytest.mark.needs_64_bit]

SECONDS = 900  # only a guard.
SMALL_MODEL = ("model=mlp", "model.hidden=[16]", "epochs=1", "lr=0.1")


@pytest.fixture
def odroids(boards):
    """The shipped hostfile with our boards' names, and EDDL on their PATH as the docs advise."""
    links = " ".join(str(ARMHF.bin() / name) for name in ("eddl", "eddl-train", "mpirun"))
    for name in INTERFACES:
        boards.cover(name, "/usr/local/bin")
        boards.admin(name, "sh", "-ec", f"ln -s {links} /usr/local/bin")
    return boards.write(shipped_hostfile())


def trained(result, out):
    """Each rank's host, processor and MPI, once all of them have trained."""
    assert_ended_well(result)
    summary = Results(out).trained_each_entry_once().summary
    assert summary["accuracy"] > 0.6
    return [(rank["host"], rank["machine"], rank["mpi"].split()[0]) for rank in summary["ranks"]]


@pytest.mark.parametrize(
    "command", ["mpirun -hostfile {} eddl-train", "eddl-train cluster=hosts hostfile={}"]
)
def test_odroids_train_on_the_default_data(boards, odroids, tmp_path, command):
    words = [*command.format(odroids).split(), *SMALL_MODEL, f"out={tmp_path}"]
    result = boards.run("ada", *words, seconds=SECONDS)
    assert trained(result, tmp_path) == [(name, "armv7l", "MPICH") for name in INTERFACES]


def test_doctor_passes_odroids(boards, odroids):
    result = boards.run("ada", "eddl", "doctor", odroids, seconds=SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("32-bit Python") == 3
    assert "an MPI job of 3 ranks runs" in result.stdout


@pytest.fixture
def pis(boards):
    """On bob and cy, the path of this installation holds one for arm64, MPI's daemon included."""
    for name in ("bob", "cy"):
        mount = f"mount --bind {ARM64.bin().parent} {BIN.parent}"
        boards.change(name, mount, f"umount -l {BIN.parent}")


def test_pis_train_under_the_bundled_open_mpi(boards, pis, tmp_path):
    command = boards.training("bob\ncy\n", *SMALL_MODEL, "batch_size=128", f"out={tmp_path}")
    ranks = trained(boards.run("ada", *command, seconds=SECONDS), tmp_path)
    assert ranks == [("bob", "aarch64", "Open"), ("cy", "aarch64", "Open")]


def test_an_x86_leader_and_pis_whose_first_weights_differ(boards, pis, small, tmp_path):
    settings = (*small, f"seed={seed_that_differs(ARM64)}", "method=auto", "epochs=4")
    command = boards.training("ada\nbob\ncy\n", *settings, f"out={tmp_path}")
    ranks = trained(boards.run("ada", *command, seconds=SECONDS), tmp_path)
    assert [machine for _, machine, _ in ranks] == ["x86_64", "aarch64", "aarch64"]
    assert Results(tmp_path).summary["first_weights_sent"]
