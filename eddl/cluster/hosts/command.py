"""The mpirun command that puts each rank on its host, for each kind of MPI."""

import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from eddl.cluster.backend import Command
from eddl.cluster.hosts.network import Place
from eddl.cluster.hosts.remote import config_for_mpirun, forwarded, is_local
from eddl.cluster.mpirun import Mpirun, find_mpirun
from eddl.errors import require
from eddl.runtimes.mpi.address import MPICH_INTERFACE, OPEN_MPI_INTERFACE


@contextmanager
def job_command(places: Sequence[Place], program: Sequence[str]) -> Iterator[Command]:
    """The command and its environment, which hold for as long as the block lasts."""
    mpirun = find_mpirun()
    with tempfile.NamedTemporaryFile("w", prefix="eddl-ssh-") as ssh_config:
        for path in (mpirun.path, ssh_config.name):
            require(
                shlex.quote(path) == path,
                f"mpirun hands {Path(path).parent} to a shell unquoted. Use a folder with only "
                "ASCII letters, digits and ._- in its path.",
            )
        ssh_config.write(config_for_mpirun([place.host for place in places]))
        ssh_config.flush()
        environment = mpirun.environment()
        if mpirun.open_mpi:
            command = [mpirun.path, *_open_mpi_options(mpirun.open_mpi, places, ssh_config.name)]
        else:
            command = [mpirun.path, *_mpich_options(places)]
            environment["HYDRA_LAUNCHER_EXTRA_ARGS"] = f"-F {ssh_config.name}"  # it has no option
        command += [*mpirun.surviving_deaths(), *_sections(mpirun, places, program)]
        yield command, environment


def _sections(mpirun: Mpirun, places: Sequence[Place], program: Sequence[str]) -> list[str]:
    """Each host gets its own section: Open MPI reorders a hostfile, and rank 0 must not move."""
    words = []
    for place in (place for place in places if place.host.slots):
        if mpirun.open_mpi:
            words += ["--host", f"{place.name}:{place.host.slots}"]
            words += [word for name in forwarded() for word in ("-x", name)]
        else:
            variables = dict.fromkeys(MPICH_INTERFACE, place.nic.interface) | forwarded()
            words += [word for pair in variables.items() for word in ("-env", *pair)]
        words += ["-n", str(place.host.slots), "-wdir", place.folder]
        if mpirun.open_mpi and len(places) > 1:
            # By name, since Open MPI would stripe over all interfaces that are on a subnet.
            words += ["env", f"{OPEN_MPI_INTERFACE}={place.nic.interface}"]
        words += [*program, ":"]
    return words[:-1]


def _open_mpi_options(major: int, places: Sequence[Place], ssh_config: str) -> list[str]:
    if len(places) == 1:  # no network is needed, and Open MPI 5 refuses to be held to loopback
        return ["--bind-to", "none"]
    # MPI's daemons share one setting, which can be a name only if every host has that name.
    interface, *other_names = {place.nic.interface for place in places}
    subnets = ",".join(dict.fromkeys(place.nic.subnet for place in places))
    network = subnets if other_names else interface
    flag, runtime, ssh = ("--prtemca", "prte", "ssh") if major >= 5 else ("--mca", "orte", "rsh")
    launching = {
        f"plm_{ssh}_args": f"-F {ssh_config}",
        f"plm_{ssh}_no_tree_spawn": "1",  # so that only this machine needs a key
        f"{runtime}_keep_fqdn_hostnames": "1",  # or else pi.local becomes pi
        "prte_if_include" if major >= 5 else "oob_tcp_if_include": network,
    }
    return [
        *("--bind-to", "none"),
        *(word for pair in launching.items() for word in (flag, *pair)),
        *("--mca", "pml", "ob1"),  # UCX, where it is installed, would ignore the interface
        *("--mca", "btl", "tcp,vader,self"),
    ]


def _mpich_options(places: Sequence[Place]) -> list[str]:
    here = next(place for place in places if is_local(place.host))
    hosts = ",".join(f"{place.name}:{place.host.slots}" for place in places if place.host.slots)
    return [
        *("-launcher", "ssh", "-hosts", hosts),
        # The hosts call back to this address, not to a name that they may not know.
        *("-localhost", here.nic.address),
        "-genvnone",  # HOME and the like are each host's own
    ]
