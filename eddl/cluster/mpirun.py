"""The mpirun that belongs to mpi4py's MPI, and the options that each kind needs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from eddl.errors import EddlError
from eddl.runtimes.mpi.library import library

# Debian installs several MPIs side by side under these names.
NAMES = ("mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich")
# Under ULFM, mpirun mentions a rank's death only in this log.
REPORT_DEATHS = ("--prtemca", "errmgr_base_verbose", "5")
SESSION_BYTES = 1 << 20
OF_SLURM = re.compile("SLURM_|PMI_|PMIX_(?!MCA_)")


@dataclass(frozen=True)
class Mpirun:
    """An installed mpirun."""

    path: str
    open_mpi: int | None  # its major version, or None for MPICH and its kin

    def command(self, ranks: int) -> list[str]:
        options = ["--oversubscribe", "--bind-to", "none"] if self.open_mpi else []
        return [self.path, *options, "-n", str(ranks), *self.surviving_deaths()]

    def surviving_deaths(self) -> list[str]:
        """The options for ULFM, which Open MPI has from version 5 unless it was built without."""
        if (self.open_mpi or 0) < 5:
            return []
        info = shutil.which("ompi_info", path=str(Path(self.path).parent))
        lacking = info and re.search(r"Fault Tolerance support: no", _output(info))
        return [] if lacking else ["--with-ft", "ulfm", *REPORT_DEATHS]

    def require_temporary_folder(self) -> None:
        """Open MPI keeps its session there, and cannot start without."""
        if not self.open_mpi:
            return
        folder = Path(os.environ.get("TMPDIR") or "/tmp")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(SESSION_BYTES))
        except OSError as error:
            raise EddlError(
                f"Open MPI cannot write to the temporary folder {folder} ({error.strerror}). Make "
                "room there, or set TMPDIR to a folder that can be written."
            ) from error

    def environment(self, in_allocation: bool = False) -> dict[str, str]:
        """Unless it is to place ranks `in_allocation`, mpirun must not see that Slurm made one.

        It would refuse other hosts, such as the testbed's.
        """
        # Whoever runs eddl-train as root, as in a container, has already chosen to.
        root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        # Without ULFM, the wait between its signals would hold up every restart by some 3 s.
        hasty = {"OMPI_MCA_odls_base_sigkill_timeout": "0"} if self.open_mpi == 4 else {}
        own = {k: text for k, text in os.environ.items() if in_allocation or not OF_SLURM.match(k)}
        return {**hasty, **own, **root}


def find_mpirun() -> Mpirun:
    vendor, version = library()
    major = int(version.split(".")[0]) if vendor == "Open MPI" else None
    banner = rf"\((Open MPI|OpenRTE)\) {major}\b" if major else "HYDRA|Intel"
    for folder in (str(Path(sys.executable).parent), *os.get_exec_path()):
        for name in NAMES:
            path = shutil.which(name, path=folder)
            if path and re.search(banner, _output(path, "--version")):
                return Mpirun(path, major)
    raise EddlError(
        f"mpi4py loads {vendor} {version}, but its mpirun is not on the PATH. Add it, or install "
        "it, such as with 'apt install openmpi-bin' or 'apt install mpich'."
    )


@cache
def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
