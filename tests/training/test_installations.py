"""Other MPIs, mismatched launchers, and the wheel."""

import re
import sys
from pathlib import Path

import pytest
from launching import DEBIAN_OPEN_MPI, EDDL_TRAIN, MPICH, WHEEL

from eddl.runtimes.mpi.library import Launcher, find_launcher

ROOT = Path(__file__).parents[2]
NAMES = {WHEEL: "wheel", MPICH: "mpich", DEBIAN_OPEN_MPI: "debian-open-mpi"}


@pytest.mark.parametrize("mpi", [MPICH, DEBIAN_OPEN_MPI], ids=NAMES.get)
@pytest.mark.needs_64_bit
def test_a_sites_own_mpi(train, small, mpi):
    env = mpi.environment()
    bare = train(*small, "epochs=2", under=mpi.mpirun(3), env=env, out="bare").succeeds().summary
    launched = train(*small, "epochs=2", env=env).succeeds().summary
    assert bare["weights_sha256"] == launched["weights_sha256"]
    for summary in (bare, launched):
        assert [rank["mpi"].startswith(mpi.vendor) for rank in summary["ranks"]] == [True] * 3
    train("model=lenet", env=env, out="bad").fails(2, "lenet needs images")


@pytest.mark.parametrize(
    ("launcher", "library"),
    [(WHEEL, MPICH), (MPICH, WHEEL), (DEBIAN_OPEN_MPI, MPICH), (MPICH, DEBIAN_OPEN_MPI)],
    ids=NAMES.get,
)
@pytest.mark.needs_64_bit
def test_a_launcher_from_another_vendor(train, launcher, library):
    run = train(under=launcher.mpirun(3), env=library.environment())
    run.fails(2, f"mpirun belongs to {launcher.vendor}.*loads.*{library.vendor} \\d")
    assert not run.path.exists()


@pytest.mark.parametrize(
    ("launcher", "library"), [(WHEEL, DEBIAN_OPEN_MPI), (DEBIAN_OPEN_MPI, WHEEL)], ids=NAMES.get
)
@pytest.mark.needs_64_bit
def test_a_launcher_from_another_open_mpi(train, small, launcher, library):
    """Whether two versions understand each other depends on their builds. None trains alone."""
    run = train(*small, "epochs=1", under=launcher.mpirun(3), env=library.environment())
    if run.wait() == 0:
        assert len(run.summary["jobs_per_worker"]) == 2
    else:
        run.fails(2, "mpirun belongs to Open MPI.*loads.*Open MPI \\d")


SBATCH = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "3", "SLURM_PROCID": "0"}
SHELL = {"SLURM_STEP_NUM_TASKS": "3", "SLURM_PTY_PORT": "4000", "PMIX_NAMESPACE": "slurm.pmix.7.0"}


def test_mpirun_within_a_step_of_srun_is_the_launcher(monkeypatch):
    of_srun = {"SLURM_STEP_NUM_TASKS": "1", "PMI_JOBID": "7.0", "PMI_RANK": "0", "PMI_SIZE": "1"}
    of_mpirun = {"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3"}
    monkeypatch.setattr("os.environ", SBATCH | of_srun | of_mpirun)
    assert find_launcher() == Launcher("Open MPI", 2, 3, "")


def test_several_tasks_of_srun_are_refused(train):
    run = train(env=SBATCH | {"SLURM_STEP_NUM_TASKS": "3", "SLURM_PROCID": "1"})
    assert not run.fails(2, "srun has started 3 tasks.*mpirun eddl-train").path.exists()


@pytest.mark.parametrize(
    "step",
    [{}, {"SLURM_STEP_NUM_TASKS": "1"}, SHELL],
    ids=["sbatch", "one task", "a shell"],
)
def test_a_single_task_of_slurm_trains(train, small, step):
    train(*small, "cluster=sim", "epochs=1", env=SBATCH | step).succeeds()


@pytest.mark.needs_64_bit
def test_no_mpi_library(train):
    train(env={"MPI4PY_LIBMPI": "./absent.so"}).fails(1, "No MPI library loads")


def test_a_closed_pipe_does_not_end_mpich_s_launcher(train, small):
    piped = ("bash", "-o", "pipefail", "-c", '"$@" | true', "bash")
    run = train(*small, "epochs=2", under=piped, env=MPICH.environment()).succeeds()
    assert not run.logged("restart")


def test_workers_import_little(train, small, tmp_path):
    traced = f'exec "{sys.executable}" -X importtime "$@" 2> imports-$OMPI_COMM_WORLD_RANK$PMI_RANK'
    program = ("sh", "-c", traced, "sh", EDDL_TRAIN)
    train(*small, "epochs=1", under=WHEEL.mpirun(2), program=program).succeeds()
    heavy = {"hydra", "omegaconf", "h5py", "pandas", "rich"}
    leader, worker = (
        set(re.findall(r"\| +(\w+)", (tmp_path / f"imports-{rank}").read_text())) for rank in (0, 1)
    )
    assert {"hydra", "h5py", "rich"} <= leader
    assert "numpy" in worker and not heavy & worker


@pytest.mark.parametrize("mpi", [WHEEL, MPICH], ids=["default", "mpich"])
def test_the_local_hostfile(train, small, mpi):
    under = (mpi.launcher, "-hostfile", ROOT / "hostfiles" / "local", "--bind-to", "none")
    run = train(*small, "epochs=1", under=under, env=mpi.environment())
    assert run.succeeds().summary["topology"] == "1-4"
