"""Run a module of EDDL on a host: over ssh, or directly if the host is this machine."""

import os
import platform
import shlex
import socket
import sys
from collections.abc import Sequence
from functools import cache

from eddl.cluster.hostfile import Host

# Never prompt, and give up on a host that does not answer or that goes silent.
OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=15")
FORWARDED = ("MPI4PY_LIBMPI",)  # every host must choose the same MPI
CURES = {
    "Could not resolve": "Correct the name, or add it to /etc/hosts.",
    "Host key verification": "Run 'ssh {login}' once, and check and accept its key.",
    "Permission denied": "Run 'ssh-copy-id {login}', so that it asks for no password.",
    "Connection refused": "Start its ssh server: 'sudo systemctl enable --now ssh'.",
}


def forwarded() -> dict[str, str]:
    return {name: os.environ[name] for name in FORWARDED if name in os.environ}


@cache
def is_local(host: Host) -> bool:
    """As mpirun decides it: the name is this machine's own, or one of its addresses."""
    if host.name == platform.node():
        return True
    try:
        with socket.socket() as probe:
            probe.bind((host.name, 0))
    except (OSError, TypeError):  # TypeError is for a name that DNS cannot encode
        return False
    return True


def python_on(host: Host, module: str, *arguments: str) -> list[str]:
    command = [sys.executable, "-P", "-m", module, *arguments]
    if is_local(host):
        return command
    variables = [f"{name}={value}" for name, value in forwarded().items()]
    options = [f"-o{option}" for option in OPTIONS]
    # ssh hands the command to a shell, so each word is quoted.
    return ["ssh", "-T", *options, "--", host.login, shlex.join(["env", *variables, *command])]


def config_for_mpirun(hosts: Sequence[Host]) -> str:
    """An ssh config ahead of the user's own, as no two MPIs take user names in the same way."""
    users = [f"Host {host.name}\n  User {host.user}" for host in hosts if host.user]
    rest = [*OPTIONS, "Include ~/.ssh/config /etc/ssh/ssh_config"]
    return "\n".join([*users, "Host *", *(f"  {line}" for line in rest), ""])


def explain_exit(host: Host, code: int, errors: str) -> str:
    """Why a command from `python_on` failed, and the cure."""
    said = (errors.strip().splitlines() or [f"exit code {code}"])[-1].strip().rstrip(".")
    if code == 255 and not is_local(host):
        cures = (cure for symptom, cure in CURES.items() if symptom in errors)
        cure = next(cures, "Check its power, network and address, or take it out of the hostfile.")
        return f"ssh fails ({said}). {cure.format(login=host.login)}"
    if said.startswith("eddl: "):
        return f"{said.removeprefix('eddl: ')}."
    return (
        f"EDDL does not start ({said}). Install this version of it in {sys.prefix} there: "
        "every host needs the same path."
    )
