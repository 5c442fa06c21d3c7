"""Call a function of EDDL's on a host: over ssh, or directly if the host is this machine."""

import json
import os
import platform
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Self, TypeVar

from eddl.cluster.hostfile import Host
from eddl.cluster.processes import ANSWER_MARK, calling
from eddl.errors import EddlError

T = TypeVar("T")
R = TypeVar("R")
Function = Callable[..., object]

# Never prompt, and give up on a host that does not answer or that goes silent.
OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=15")
FORWARDED = ("MPI4PY_LIBMPI",)  # every host must choose the same MPI
REMEDIES = {
    "Could not resolve": "Correct the name, or add it to /etc/hosts.",
    "Host key verification": "Run 'ssh {login}' once, and check and accept its key.",
    "Permission denied": "Run 'ssh-copy-id {login}', so that it asks for no password.",
    "Connection refused": "Start its ssh server: 'sudo systemctl enable --now ssh'.",
}
ANSWER_SECONDS = 60.0
MOST_AT_ONCE = 64
SSH_FAILED = 255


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


def python_on(host: Host, function: Function, *arguments: str) -> list[str]:
    command = calling(function, *arguments)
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
    """Why a command from `python_on` failed, and the remedy."""
    said = (errors.strip().splitlines() or [f"exit code {code}"])[-1].strip().rstrip(".")
    if code == SSH_FAILED and not is_local(host):
        remedies = (remedy for symptom, remedy in REMEDIES.items() if symptom in errors)
        remedy = next(
            remedies, "Check its power, network and address, or take it out of the hostfile."
        )
        return f"ssh fails ({said}). {remedy.format(login=host.login)}"
    if said.startswith("eddl: "):
        return f"{said.removeprefix('eddl: ')}."
    return (
        f"EDDL does not start ({said}). Install this version of it in {sys.prefix} there: "
        "every host needs the same path."
    )


class Unreachable(EddlError):
    """A failure of the host, or of the way to it, and not of the function."""


class Call:
    """A function that is running on a host, and answers in lines of JSON.

    Its input stays open until the `with` block ends, or until this process dies.
    """

    def __init__(self, host: Host, function: Function, *arguments: str) -> None:
        self.host = host
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = python_on(host, function, *arguments)
        try:
            # In a session of its own, Ctrl-C does not cut it off before the run has saved.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise EddlError("ssh is not installed. Run 'apt install openssh-client'.") from error
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def answer(self, seconds: float = ANSWER_SECONDS) -> Any:
        deadline = threading.Timer(seconds, self._process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            for line in self._output:
                _, mark, text = line.partition(ANSWER_MARK.encode())
                if mark:
                    return json.loads(text)
            code = self._process.wait()
        finally:
            deadline.cancel()
        self._errors.seek(0)
        cause = (
            f"no answer in {seconds:g} s. Check its load, and that its login waits for no input."
            if code == -9
            else explain_exit(self.host, code, self._errors.read().decode(errors="replace"))
        )
        raise (Unreachable if code in (-9, SSH_FAILED) else EddlError)(f"{self.host.name}: {cause}")

    def send(self, value: Any) -> None:
        with suppress(OSError):  # the next answer says why
            self._input.write(f"{json.dumps(value)}\n".encode())
            self._input.flush()

    def beat(self) -> bool:
        """Show the function that this end lives. False if it has ended, on a host that answers."""
        self.send(None)
        return self._process.poll() in (None, SSH_FAILED)

    def hang_up(self) -> None:
        with suppress(OSError):
            self._input.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(15)
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._errors.close()


def ask(host: Host, function: Function, *arguments: str, seconds: float = ANSWER_SECONDS) -> Any:
    with Call(host, function, *arguments) as call:
        return call.answer(seconds)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> tuple[list[R], list[str]]:
    """The results in order, and the failures' messages."""
    results, failures = [], []
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        for future in [pool.submit(work, item) for item in items]:
            try:
                results.append(future.result())
            except EddlError as error:
                failures.append(str(error))
    return results, failures


def answers_of(calls: Iterable[Call], listen: Callable[[Call], Any] = Call.answer) -> list[Any]:
    """Each call's next answer, or else one error that names every host that failed."""
    answers, failures = in_parallel(listen, calls)
    if failures:
        raise EddlError("\n".join(failures))
    return answers
