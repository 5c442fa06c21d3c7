"""Run `ip` and `tc` in one of the testbed's namespaces."""

import os
import shutil
import subprocess
from collections.abc import Iterable

from eddl.errors import BadInput, EddlError

PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nsenter": "util-linux"}
ADMIN_FOLDERS = ("/usr/sbin", "/sbin")  # an ordinary user's PATH lacks them


class Refused(EddlError):
    """The kernel or the program did not accept a command."""


def find_program(name: str) -> str:
    if path := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *ADMIN_FOLDERS])):
        return os.path.abspath(path)  # noqa: PTH100 (resolving a link would rename BusyBox)
    raise BadInput(
        f"cluster=testbed needs the program {name}. Install it, such as with "
        f"'sudo apt install {PACKAGES[name]}', or use cluster=sim."
    )


def batch(program: str, namespace: str, lines: Iterable[str], *options: str) -> str:
    """Run the lines in one process, and return what they print. The first failure raises."""
    lines = list(lines)
    result = subprocess.run(
        [find_program(program), "-netns", namespace, *options, "-batch", "-"],
        input="".join(f"{line}\n" for line in lines),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        reason, _, number = result.stderr.partition("Command failed -:")
        line = lines[int(number) - 1] if number.strip().isdigit() else "-batch"
        raise Refused(f"'{program} {line}' failed: {' '.join(reason.split()).rstrip('.')}")
    return result.stdout
