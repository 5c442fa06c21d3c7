"""mpi4py's wheel looks for MPICH as libmpi.so.12, but Debian names it libmpich.so.12."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

WANTED = "libmpi.so.12"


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
            (folder / WANTED).symlink_to(loaded[0])
        path = ":".join(filter(None, [str(folder), *searched]))
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, {**os.environ, "LD_LIBRARY_PATH": path})
