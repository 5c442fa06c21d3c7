"""Start MPI, but only the MPI that the launcher belongs to."""

import os
from dataclasses import dataclass

from eddl.errors import BadInput, EddlError


@dataclass(frozen=True)
class Launcher:
    """What mpirun tells a process through its environment."""

    vendor: str
    rank: int
    size: int


def find_launcher() -> Launcher | None:
    for vendor, prefix in (("Open MPI", "OMPI_COMM_WORLD"), ("MPICH", "PMI")):
        if f"{prefix}_SIZE" in os.environ:
            rank, size = (int(os.environ[f"{prefix}_{key}"]) for key in ("RANK", "SIZE"))
            return Launcher(vendor, rank, size)
    return None


def library() -> tuple[str, str]:
    """The vendor and version of the MPI that mpi4py loads. This does not start it."""
    import mpi4py

    mpi4py.rc.initialize = False
    mpi4py.rc.finalize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise EddlError(
            f"No MPI library loads ({str(error).splitlines()[-1]}). Install one, such as with "
            "'apt install mpich', or correct MPI4PY_LIBMPI."
        ) from error
    vendor, version = MPI.get_vendor()
    return vendor, ".".join(map(str, version))


def start_mpi(launcher: Launcher) -> None:
    vendor, version = library()
    from mpi4py import MPI

    # MPICH's launcher also serves the MPIs that derive from it.
    if (vendor == "Open MPI") == (launcher.vendor == "Open MPI"):
        MPI.Init_thread(MPI.THREAD_SERIALIZED)
        if MPI.COMM_WORLD.size == launcher.size:
            return
        MPI.Finalize()
    name = "libmpich.so.12" if launcher.vendor == "MPICH" else "/path/to/its/libmpi.so.40"
    raise BadInput(
        f"This mpirun belongs to {launcher.vendor}, but mpi4py loads another MPI, {vendor} "
        f"{version}, so every process would train alone. Use that MPI's own mpirun, or set "
        f"MPI4PY_LIBMPI={name}."
    )
