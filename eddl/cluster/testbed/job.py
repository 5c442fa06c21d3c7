"""The mpirun command that puts one rank in each node, and lets them talk over TCP alone."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eddl.cluster.mpirun import Mpirun
from eddl.cluster.testbed.isolate import BIND, RECURSIVE, mount
from eddl.cluster.testbed.nodes import ENTER, FOLDER, INTERFACE, in_node, name_of, write_script

HOSTFILE = FOLDER / "hostfile"
STARTED = FOLDER / "started"  # exists once any rank has run
RANK = FOLDER / "rank"
AGENT = FOLDER / "agent"  # stands in for ssh
PREFIX = FOLDER / "mpi"

# Shared memory would bypass the links. These are for MPICH, over UCX or libfabric.
TCP_ONLY = {
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": INTERFACE,
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": INTERFACE,
}


def prepare_job(mpirun: Mpirun, nodes: Sequence[int], program: Sequence[str]) -> list[str]:
    """Inside the testbed: write the files that the command needs, and return it."""
    HOSTFILE.write_text("".join(f"{name_of(node)}\n" for node in nodes))
    write_script(RANK, f': > {STARTED}\nexec "$@"\n')
    # Like ssh, it gets a line of shell that starts MPI's daemon. The program is not in that line.
    write_script(AGENT, f'node=$1\nshift\nexec {ENTER} "$node" /bin/sh -c "$*"\n')
    options = _open_mpi_options(mpirun.open_mpi) if mpirun.open_mpi else _mpich_options()
    command = [*_at_plain_path(mpirun).command(len(nodes)), *mpirun.surviving_deaths(), *options]
    return in_node(nodes[0], [*command, str(RANK), *program])


def _at_plain_path(mpirun: Mpirun) -> Mpirun:
    """mpirun puts its own folder in the agent's line unquoted, and sees through symbolic links."""
    path = Path(mpirun.path)
    folder = path.parent.resolve()
    if shlex.quote(str(folder)) != str(folder):
        if not PREFIX.exists():
            PREFIX.mkdir()
            mount(folder.parent, PREFIX, flags=BIND | RECURSIVE)
        folder = PREFIX / folder.name
    return replace(mpirun, path=str(folder / path.name))


def _open_mpi_options(version: int) -> list[str]:
    runtime, launcher = ("--prtemca", "plm_ssh") if version >= 5 else ("--mca", "plm_rsh")
    return [
        *("--hostfile", str(HOSTFILE), "--map-by", "node"),
        # Linux shares the cores among sessions first. In one session, scoring yields to training.
        "--leave-session-attached",
        *(runtime, f"{launcher}_agent", str(AGENT)),
        *(runtime, f"{launcher}_no_tree_spawn", "1"),
        *(runtime, f"{launcher}_pass_environ_mca_params", "0"),  # the daemons inherit them
        *("--mca", "pml", "ob1"),
        *("--mca", "btl", "tcp,self"),
        *("--mca", "btl_tcp_if_include", INTERFACE),
    ]


def _mpich_options() -> list[str]:
    return [
        *("-f", str(HOSTFILE), "-ppn", "1"),
        *("-launcher", "rsh", "-launcher-exec", str(AGENT)),
    ]
