"""A rank of a trial job: every rank exchanges a message with every other."""

import platform

from eddl.cluster.hosts.remote import serve, tell
from eddl.runtimes.mpi.library import find_launcher, start_mpi


def greet() -> None:
    launcher = find_launcher()
    assert launcher
    start_mpi(launcher)
    from mpi4py import MPI

    from eddl.runtimes.mpi import world

    size = launcher.size
    world.wait(MPI.COMM_WORLD.Ialltoall(bytearray(size), bytearray(size)))
    names = world.all_gather(platform.node())
    if not launcher.rank:
        tell(names)
    world.leave(0, together=True)


if __name__ == "__main__":
    serve(greet)
