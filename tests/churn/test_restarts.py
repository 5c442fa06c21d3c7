"""What eddl-train does when its whole job fails."""

import shutil

import pytest
from launching import DEBIAN_OPEN_MPI, FOREVER, MPICH, WHEEL
from small_table import TRAIN_ROWS

from eddl.cli.compose import configure
from eddl.errors import BadInput
from eddl.record.folder import RunFolder
from eddl.record.run import Run
from eddl.runtimes.recovery import Restart

PACED = ("step_ms=500", "epochs=5", "threads=1", "checkpoint_seconds=0.2")
DIES_ONCE = """
import os
if os.environ.get("OMPI_COMM_WORLD_RANK") == os.environ["VICTIM"] and not os.path.exists("died"):
    open("died", "w").close()
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(
    ("mpi", "kind", "rank"),
    [
        (WHEEL, "kill", 0),
        pytest.param(WHEEL, "freeze", 0, marks=pytest.mark.long),
        (MPICH, "kill", 1),
        (DEBIAN_OPEN_MPI, "kill", 1),
    ],
    ids=["leader", "hang", "mpich", "ompi4"],
)
def test_a_restart_ends_with_the_weights_of_an_undisturbed_run(train, small, mpi, kind, rank):
    faults = f"faults=[{{kind:{kind},rank:{rank},at:1}}]"
    run = train(*small, *PACED, faults, env=mpi.environment()).succeeds()
    kinds = [event["kind"] for event in run.trained_each_entry_once().summary["events"]]
    assert [kind for kind in kinds if kind in ("fault", "restart")] == ["fault", "restart"]
    calm = train(*small, *PACED, "cluster=sim", out="calm").succeeds()
    assert run.summary["weights_sha256"] == calm.summary["weights_sha256"]


def test_restarts_are_bounded(train, small):
    faults = "faults=[{kind:kill,rank:0,at:0.5},{kind:kill,rank:0,at:1.5}]"
    run = train(*small, *PACED, FOREVER, faults, "recovery.restarts=1")
    run.fails(1, "Giving up after 1 restart.*resume=true")
    assert run.summary["status"] == "interrupted"


@pytest.mark.parametrize("how", ["kill", "suspend"])
def test_an_mpirun_that_dies_or_hangs(train, small, how):
    run = train(*small, *PACED, FOREVER, "recovery.silence_seconds=1").until_checkpoint()
    ranks = [run.rank(number) for number in range(3)]
    getattr(ranks[0].parent(), how)()
    run.until(lambda: run.logged("restart"), "a restart")
    assert not set(ranks) & set(run.descendants())
    run.press_ctrl_c()
    assert run.wait() == 1 and "Interrupted, and saved" in run.stderr


@pytest.fixture
def copied(train, small, tmp_path):
    """A second host's folder, which holds nothing but the copy."""
    first = train(*small, "cluster=sim", "epochs=1", out="first").succeeds()
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "copy.zip").write_bytes(RunFolder(first.path).bundle())
    shutil.rmtree(first.path)
    return RunFolder(tmp_path / "run")


def test_a_run_resumes_from_its_copy_alone(train, small, copied):
    train(*small).fails(2, "already holds a run")
    run = train("resume=true", "epochs=2").succeeds().trained_each_entry_once()
    assert run.logged("resumed")


def test_the_copy_is_taken_if_it_is_of_the_same_run_and_further_on(train, small, copied):
    first = copied.copy.read_bytes()
    train("resume=true", "epochs=2").succeeds()
    second = copied.bundle()
    other = train(*small, "cluster=sim", "epochs=3", out="other").succeeds()
    copied.copy.write_bytes(first)
    copied.recover(even_if_older=True)
    for copy, epochs in ((RunFolder(other.path).bundle(), 1), (second, 2), (first, 2)):
        copied.copy.write_bytes(copy)
        copied.recover()
        assert copied.standing.samples == epochs * TRAIN_ROWS


def test_a_restart_on_another_host_spares_a_run_of_the_same_name(train, small, copied):
    other = train(*small, "cluster=sim", "epochs=1", out="other").succeeds()
    before = other.files()
    copied.recover()
    shutil.copy(copied.copy, other.path)
    config = configure([f"out={other.path}", "resume=true", "epochs=2"])
    run = Run(config, None, Restart("a host died", 1, [0, 1], [1]), copied.standing.run_id)
    assert run.folder.path != other.path and run.folder.standing == copied.standing
    assert before.items() <= other.files().items()


@pytest.mark.needs_64_bit
@pytest.mark.parametrize("rank", [0, pytest.param(1, marks=pytest.mark.long)])
def test_a_rank_that_dies_before_mpi_has_started(train, small, tmp_path, rank):
    """Under ULFM the others would wait for it. Its death is the cause, and not a timeout."""
    (tmp_path / "sitecustomize.py").write_text(DIES_ONCE)
    run = train(*small, "epochs=1", env={"PYTHONPATH": str(tmp_path), "VICTIM": str(rank)})
    [restart] = run.succeeds().trained_each_entry_once().logged("restart")
    assert restart["cause"] == f"rank {rank} was killed while the job was starting"
    assert run.stderr == ""


def test_a_damaged_copy_restores_nothing(copied):
    whole = copied.copy.read_bytes()
    for damaged in (b"", whole[:-30], whole[:5000] + bytes(9) + whole[5009:]):
        copied.copy.write_bytes(damaged)
        with pytest.raises(BadInput, match="truncated or damaged"):
            copied.recover()
        assert list(copied.path.iterdir()) == [copied.copy]
