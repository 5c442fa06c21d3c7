"""The nodes: their names and addresses, their namespaces, and how to run commands in them."""

import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from eddl.cluster import shaping
from eddl.cluster.testbed.isolate import BIND, NEW_NET, NEW_UTS, call_libc, mount
from eddl.errors import BadInput

SUBNET = "10.77.0.0/24"
MOST_NODES = 254
INTERFACE = "eth0"
SWITCH = "switch"  # the namespace with the bridge and the queues

# Both are in memory, and exist only inside the testbed.
FOLDER = Path("/run/eddl")
NETWORKS = Path("/run/netns")

ENTER = FOLDER / "enter"
ENTER_SCRIPT = f"""\
export TMPDIR="{FOLDER}/$1"
exec {FOLDER}/nsenter --uts="{FOLDER}/$1.uts" {FOLDER}/ip netns exec "$@"
"""

PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nsenter": "util-linux"}


def name_of(node: int) -> str:
    return f"node{node}"


def address_of(node: int) -> str:
    return SUBNET.replace("0/24", str(node + 1))


def in_node(node: int, command: Sequence[str]) -> list[str]:
    """The command that runs `command` in a node, from anywhere inside the testbed."""
    return [str(ENTER), name_of(node), *command]


def write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}")
    path.chmod(0o755)


def create_nodes(nodes: int, sysctls: Mapping[str, str]) -> None:
    """Make the namespaces, as yet without links. The caller's own becomes the switch."""
    FOLDER.mkdir()
    NETWORKS.mkdir()
    for program in ("ip", "nsenter"):
        (FOLDER / program).symlink_to(find_program(program))
    write_script(ENTER, ENTER_SCRIPT)
    hosts = [f"{address_of(node)} {name_of(node)}\n" for node in range(nodes)]
    (FOLDER / "hosts").write_text("".join(["127.0.0.1 localhost\n", *hosts]))
    mount(FOLDER / "hosts", "/etc/hosts", flags=BIND)
    _keep("net", NETWORKS / SWITCH)
    _set(sysctls)
    # Namespaces belong to a thread, so this one stays in the switch.
    with ThreadPoolExecutor(1) as thread:
        for node in range(nodes):
            thread.submit(_create_node, name_of(node), sysctls).result()


def _create_node(name: str, sysctls: Mapping[str, str]) -> None:
    call_libc("unshare", NEW_NET | NEW_UTS)
    socket.sethostname(name)
    _set(sysctls)
    _keep("net", NETWORKS / name)
    _keep("uts", FOLDER / f"{name}.uts")
    (FOLDER / name).mkdir()


def _keep(kind: str, path: Path) -> None:
    path.touch()
    mount(f"/proc/thread-self/ns/{kind}", path, flags=BIND)


def _set(sysctls: Mapping[str, str]) -> None:
    for name, value in sysctls.items():
        path = Path("/proc/sys/net", name)
        if path.exists():  # not where the kernel lacks the feature, such as IPv6
            path.write_text(value)


def find_program(name: str) -> str:
    if path := shaping.which(name):
        return os.path.abspath(path)  # noqa: PTH100 (resolving a link would rename BusyBox)
    raise BadInput(
        f"cluster=testbed needs the program {name}. Install it, such as with "
        f"'sudo apt install {PACKAGES[name]}', or use cluster=sim."
    )


def batch(program: str, namespace: str, lines: Iterable[str], *options: str) -> str:
    """Run lines of `ip` or `tc` in a namespace, and return what they print."""
    return shaping.run_batch(program, [find_program(program), "-netns", namespace, *options], lines)
