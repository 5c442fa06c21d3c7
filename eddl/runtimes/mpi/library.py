"""Start MPI, but only the MPI that the launcher belongs to."""

import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eddl.errors import BadInput, EddlError, require
from eddl.runtimes.host import keep_freed_memory
from eddl.runtimes.mpi.address import correct_mpich_address

OUTPUT_SECONDS = 0.1  # MPICH drops output that is still on its way when a rank aborts

# mpi4py's wheel looks for MPICH under this name, but Debian names it libmpich.so.12.
MPICH_SONAME = "libmpi.so.12"


@dataclass(frozen=True)
class Launcher:
    """What mpirun tells a process through its environment."""

    vendor: str
    rank: int
    size: int
    version: str  # only Open MPI 5 and later tell
    # Only Open MPI tells these.
    ranks_on_host: int = 1
    slots: int = 0
    is_srun: bool = False

    @property
    def fills_several_hosts(self) -> bool:
        """Whether there is a rank in every slot of a hostfile with several hosts."""
        return self.ranks_on_host < self.size == self.slots

    def abort(self, code: int) -> None:
        """End the job without MPI. MPICH's launcher would wait for ever, or lose the exit code."""
        if self.vendor == "MPICH" and not self.is_srun:
            time.sleep(OUTPUT_SECONDS)
            with suppress(KeyError, OSError):
                os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={code}\n".encode())
                time.sleep(5)  # it ends this rank too


def find_launcher() -> Launcher | None:
    """A single task of srun has none, and starts the ranks itself."""
    if vendor := _vendor_served_by_srun():
        rank, size = int(os.environ["SLURM_PROCID"]), _tasks_of_srun()
        return Launcher(vendor, rank, size, "", is_srun=True) if size > 1 else None
    for vendor, prefix in (("Open MPI", "OMPI_COMM_WORLD"), ("MPICH", "PMI")):
        if f"{prefix}_SIZE" in os.environ:
            rank, size = (int(os.environ[f"{prefix}_{key}"]) for key in ("RANK", "SIZE"))
            beside = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE", 1))
            slots = int(os.environ.get("OMPI_UNIVERSE_SIZE", 0))
            return Launcher(vendor, rank, size, os.environ.get("OMPI_VERSION", ""), beside, slots)
    return None


def _vendor_served_by_srun() -> str | None:
    """An mpirun may run within a step of srun, and its ranks then inherit that step's variables."""
    of_mpirun = {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"}
    if "SLURM_STEP_NUM_TASKS" not in os.environ or of_mpirun & os.environ.keys():
        return None
    if os.environ.get("PMIX_NAMESPACE", "").startswith("slurm."):
        return "Open MPI"
    return "MPICH" if "PMI_JOBID" in os.environ else None


def _tasks_of_srun() -> int:
    """An sbatch script lacks the variable, and under `srun --pty` only one task has the shell."""
    return 1 if "SLURM_PTY_PORT" in os.environ else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def require_single_task() -> None:
    """Without an MPI launcher, each task of srun would start a training of its own."""
    tasks = _tasks_of_srun()
    require(
        tasks == 1,
        f"srun has started {tasks} tasks, and each would train on its own. Add --mpi=pmix for Open "
        "MPI or --mpi=pmi2 for MPICH, or run 'mpirun eddl-train' in an sbatch script. If you do "
        "want a training for each task, unset SLURM_STEP_NUM_TASKS in it.",
    )


def library(may_restart: bool = True) -> tuple[str, str]:
    """The vendor and version of the MPI that mpi4py loads. This does not start it."""
    import mpi4py

    mpi4py.rc.initialize = False
    mpi4py.rc.finalize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if may_restart and isinstance(error, ImportError) and MPICH_SONAME in str(error):
            restart_with_link()
        raise EddlError(
            f"No MPI library loads ({str(error).splitlines()[-1]}). Install one, such as with "
            "'apt install mpich', or correct MPI4PY_LIBMPI."
        ) from error
    vendor, version = MPI.get_vendor()
    return vendor, ".".join(map(str, version))


def start_mpi(launcher: Launcher) -> None:
    vendor, version = library()
    from mpi4py import MPI

    if _may_fit(launcher, vendor, version):
        keep_freed_memory()
        correct_mpich_address()
        if "OMPI_MCA_mpi_ft_enable" in os.environ:  # or finalizing waits for ranks that have died
            os.environ.setdefault("OMPI_MCA_async_mpi_finalize", "1")
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
        if MPI.COMM_WORLD.size == launcher.size:
            return
        MPI.Finalize()
    require(
        not launcher.is_srun,
        f"mpi4py loads {vendor} {version}, which this srun does not serve. Use srun --mpi="
        f"{'pmix' if vendor == 'Open MPI' else 'pmi2'}, or mpirun in an sbatch script.",
    )
    name = "libmpich.so.12" if launcher.vendor == "MPICH" else "/path/to/its/libmpi.so.40"
    owner = f"{launcher.vendor} {launcher.version}".strip()
    raise BadInput(
        f"This mpirun belongs to {owner}, but mpi4py loads another MPI, {vendor} {version}, so "
        f"the ranks cannot find each other. Use that MPI's own mpirun, or set MPI4PY_LIBMPI={name}."
    )


def _may_fit(launcher: Launcher, vendor: str, version: str) -> bool:
    """A misfit may crash as it starts, so rule out what is known beforehand."""
    if launcher.vendor != "Open MPI":
        return vendor != "Open MPI"  # MPICH's launcher also serves the MPIs that derive from it
    # Open MPI 4's launcher can start Open MPI 5, but not the other way round.
    return vendor == "Open MPI" and not (launcher.version and int(version.split(".")[0]) < 5)


def restart_with_link() -> None:
    """Start this program anew with such a link on its library path, or return if that is no use.

    The loader reads LD_LIBRARY_PATH only as a process starts.
    """
    with suppress(OSError, RuntimeError):
        # mpi4py has already opened the library, to learn which MPI it is.
        loaded = re.search(r"/\S*/libmpich\.so\S*", Path("/proc/self/maps").read_text())
        if not loaded:
            return
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache / "eddl" / "links" / loaded[0].strip("/").replace("/", "-")
        searched = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        if str(folder) in searched:
            return
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / MPICH_SONAME).symlink_to(loaded[0])
        path = ":".join(filter(None, [str(folder), *searched]))
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, {**os.environ, "LD_LIBRARY_PATH": path})
