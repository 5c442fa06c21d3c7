"""Calls to a module on a host. It answers in lines of JSON, and fails as any EDDL command does."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn, Self

from eddl.cluster.hostfile import Host
from eddl.cluster.hosts.ssh import explain_exit, python_on
from eddl.errors import EddlError, explain, report

MARK = "eddl-answer "  # sets answers apart from whatever a login script prints
ANSWER_SECONDS = 60.0
SSH_FAILED = 255


class Unreachable(EddlError):
    """The host, or the way to it, is at fault, not the module."""


class Call:
    """The module's input stays open until the `with` block ends, or until this process dies."""

    def __init__(self, host: Host, module: str, *arguments: str) -> None:
        self.host = host
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command = python_on(host, module, *arguments)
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
                _, mark, text = line.partition(MARK.encode())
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
        """Show the module that this end is alive. False if it has ended, on a host that answers."""
        self.send(None)
        return self._process.poll() in (None, SSH_FAILED)

    def hang_up(self) -> None:
        with suppress(OSError):
            self._input.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(15)
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._errors.close()


def ask(host: Host, module: str, *arguments: str, seconds: float = ANSWER_SECONDS) -> Any:
    with Call(host, module, *arguments) as call:
        return call.answer(seconds)


def tell(answer: Any) -> None:
    print(MARK + json.dumps(answer), flush=True)


def serve(main: Callable[..., None]) -> NoReturn:
    """The host's end of a call."""
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(report(explain(error)))
    sys.exit(0)
