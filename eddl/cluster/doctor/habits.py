"""What a host says about its BLAS, its PATH and the addresses that it gives to names."""

import os
import shutil
import socket
from dataclasses import asdict, dataclass

from threadpoolctl import threadpool_info

from eddl.cluster.hosts.remote import serve, tell
from eddl.runtimes.host import describe_host


@dataclass(frozen=True)
class Habits:
    cores: int
    fast_cores: int
    blas: str | None
    programs: dict[str, str | None]  # name → the real file that the PATH leads to
    resolved: dict[str, str | None]


def gather(*names: str) -> Habits:
    host = describe_host()  # which loads NumPy, and so its BLAS
    pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return Habits(
        cores=host["cores"],
        fast_cores=host["fast_cores"],
        blas=next((f"{pool['internal_api']} {pool['version']}" for pool in pools), None),
        programs={name: _on_path(name) for name in ("mpirun", "eddl-train")},
        resolved={name: _resolve(name) for name in names},
    )


def _on_path(name: str) -> str | None:
    path = shutil.which(name)
    return os.path.realpath(path) if path else None


def _resolve(name: str) -> str | None:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError):
        return None


if __name__ == "__main__":
    serve(lambda *names: tell(asdict(gather(*names))))
