"""Run a command in namespaces of its own, which vanish with it or with this process's parent.

    python isolate.py COMMAND...

This is a script that imports only the standard library: a process with threads, which NumPy
starts, cannot enter a user namespace. unshare(1) will not do, as it passes on no signals.
"""

import ctypes
import os
import select
import signal
import sys
from pathlib import Path

NEW_MOUNT, NEW_UTS, NEW_IPC = 0x20000, 0x4000000, 0x8000000
NEW_USER, NEW_PID, NEW_NET = 0x10000000, 0x20000000, 0x40000000
NOSUID_NODEV_NOEXEC, BIND, RECURSIVE, PRIVATE = 0xE, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG = 1

RELAYED = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
# The host's named networks are none of ours, and its name cache does not know our nodes.
HIDDEN_IN_RUN = ("netns", "nscd", "eddl")
FORBIDDEN = (
    "eddl: cluster=testbed needs Linux namespaces, which this system forbids ({}). Run it with "
    "sudo, in a container with --privileged, or use cluster=sim."
)


def call_libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0) -> None:
    names = map(os.fsencode, (source, target, kind))
    call_libc("mount", *names, ctypes.c_ulong(flags), None)


def _unshare() -> None:
    kinds = NEW_MOUNT | NEW_UTS | NEW_IPC | NEW_PID | NEW_NET
    try:
        # Root does without a user namespace, in which other users' files would be closed to it.
        call_libc("unshare", kinds)
    except PermissionError:
        maps = {"uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
        call_libc("unshare", kinds | NEW_USER)
        for name, text in {"setgroups": "deny", **maps}.items():
            Path("/proc/self", name).write_text(text)


def _mount_privately() -> None:
    """Make /run writable and ours. Its folders stay in view: a user's data may be in /run/media."""
    mount("", "/", flags=RECURSIVE | PRIVATE)
    mount("proc", "/proc", "proc", NOSUID_NODEV_NOEXEC)
    covered = os.open("/run", os.O_RDONLY)
    mount("tmpfs", "/run", "tmpfs")
    for entry in Path(f"/proc/self/fd/{covered}").iterdir():
        twin = Path("/run", entry.name)
        if entry.is_symlink():
            twin.symlink_to(entry.readlink())
        elif entry.is_dir() and entry.name not in HIDDEN_IN_RUN:
            twin.mkdir()
            mount(entry, twin, flags=BIND | RECURSIVE)
    os.close(covered)


def _attend(child: int) -> int:
    """Relay signals to the child and reap orphans, until it ends. Returns a shell's exit code."""
    while True:
        if (number := signal.sigwait({*RELAYED, signal.SIGCHLD})) != signal.SIGCHLD:
            os.kill(child, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def main(command: list[str]) -> int:
    parent = os.getppid()
    try:
        _unshare()
        call_libc("prctl", PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            return 1
        signal.pthread_sigmask(signal.SIG_BLOCK, {*RELAYED, signal.SIGCHLD})
        lifeline, held = os.pipe()
        if first := os.fork():
            return _attend(first)
        # This is process 1. When it ends, the kernel kills every process in the namespace.
        call_libc("prctl", PR_SET_PDEATHSIG, int(signal.SIGKILL))
        os.close(held)
        if select.select([lifeline], [], [], 0)[0]:
            return 1
        _mount_privately()
    except OSError as error:
        print(FORBIDDEN.format(error.strerror), file=sys.stderr)
        return 2
    return _attend(os.posix_spawn(command[0], command, os.environ, setsigmask=()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
