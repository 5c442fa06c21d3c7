"""Which network interface a rank's MPI uses, and the address that it gives the other ranks."""

import os
import platform
import socket
import time
from contextlib import suppress
from itertools import dropwhile

import psutil

from eddl.errors import EddlError

# Each network layer of each MPI has its own variable for the interface.
NEMESIS_INTERFACE = "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"
MPICH_INTERFACE = ("UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE", NEMESIS_INTERFACE)
OPEN_MPI_INTERFACE = "OMPI_MCA_btl_tcp_if_include"
# MPICH's launcher sets this to the host's name in the hostfile.
NEMESIS_HOSTNAME = "MPIR_CVAR_CH3_INTERFACE_HOSTNAME"
CALL_BACK_SECONDS = 60


def interfaces_in_use() -> set[str]:
    """Those on which this rank has connections to other hosts, whoever chose them."""
    addresses = _connected_addresses(psutil.Process())
    return {
        label.partition(":")[0]  # eth0:1 is a second address of eth0
        for label, entries in psutil.net_if_addrs().items()
        if any(entry.address in addresses for entry in entries)
    }


def _connected_addresses(process: psutil.Process) -> list[str]:
    ends = (each.laddr[0] for each in process.net_connections("tcp4") if each.laddr and each.raddr)
    return [address for address in ends if not address.startswith("127.")]


def correct_mpich_address() -> None:
    """Before MPI starts, see that MPICH's ch3:nemesis layer announces a reachable address.

    32-bit Debian builds MPICH with that layer. It aborts if it is given both an interface and a
    name. Given a name, it announces what the host itself resolves it to: on Debian, 127.0.1.1.
    """
    if NEMESIS_INTERFACE in os.environ:
        os.environ.pop(NEMESIS_HOSTNAME, None)
    name, size = os.environ.get(NEMESIS_HOSTNAME), os.environ.get("PMI_SIZE")
    spans_hosts = os.environ.get("MPI_LOCALNRANKS", size) != size
    if name and spans_hosts and not _is_reachable(name):
        os.environ[NEMESIS_HOSTNAME] = _launcher_address()


def _is_reachable(name: str) -> bool:
    with suppress(OSError):
        return not socket.gethostbyname(name).startswith("127.")
    return False


def _launcher_address() -> str:
    """This host's end of a connection between mpirun and its proxy on another host."""
    # Scripts may stand between this rank and its proxy. The parent of the first host's is mpirun.
    ancestors = list(dropwhile(lambda p: "PMI_RANK" in p.environ(), psutil.Process().parents()))
    deadline = time.monotonic() + CALL_BACK_SECONDS
    while time.monotonic() < deadline:
        for launcher in ancestors[:2]:
            if addresses := _connected_addresses(launcher):
                return addresses[0]
        time.sleep(0.1)
    raise EddlError(
        f"No other host has connected to mpirun in {CALL_BACK_SECONDS} s. Each needs the line "
        f"'ADDRESS {platform.node()}' in its /etc/hosts, with this host's address and not "
        "127.0.1.1. Run 'eddl doctor HOSTFILE', or use cluster=hosts, which needs no such line."
    )
