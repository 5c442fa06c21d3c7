"""On a host: shape its link, and undo that as soon as the caller hangs up, dies or goes silent."""

import json
import os
import select
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from eddl.cluster.hosts.plan import Step
from eddl.cluster.hosts.remote import serve, tell
from eddl.errors import EddlError
from eddl.runtimes.signals import StopSignal

CAP_NET_ADMIN = 12
ADMIN_FOLDERS = ("/usr/sbin", "/sbin")  # an ordinary user's PATH lacks them
MODULES = "ifb sch_htb sch_ingress cls_u32 act_mirred"


def hold(interface: str, silence_seconds: str, steps: str) -> None:
    stop = StopSignal()  # so that no signal comes between a step and the note of its undoing
    _require_unshaped(interface)
    with ExitStack() as undoing:
        for step in (Step(*each) for each in json.loads(steps)):
            _run(step.program, step.lines, _cure(step))
            if step.undo:
                cure = f"Run 'sudo {step.program} {step.undo}' there."
                undoing.callback(_run, step.program, [step.undo], cure)
        tell("shaped")
        _wait_for_hang_up(stop, float(silence_seconds))
    tell("undone")


def _wait_for_hang_up(stop: StopSignal, silence_seconds: float) -> None:
    heard_at = time.monotonic()
    while not stop.received and time.monotonic() - heard_at < silence_seconds:
        if select.select([0], [], [], 0.2)[0]:
            if not os.read(0, 4096):
                return
            heard_at = time.monotonic()
    cause = "a signal" if stop.received else f"{silence_seconds:g} s without word from the launcher"
    raise EddlError(f"its shaping ended early, after {cause}. Continue with resume=true.")


def _require_unshaped(interface: str) -> None:
    command = [_find("tc"), "qdisc", "show", "dev", interface]
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        if line.startswith("qdisc "):
            _, kind, handle, *_ = line.split()
            if handle != "0:":  # which only the kernel's default queues have
                where = kind if kind in ("clsact", "ingress") else "root"
                raise EddlError(
                    f"{interface} already has a {kind} qdisc, which EDDL leaves alone. If nothing "
                    f"needs it, run 'sudo tc qdisc del dev {interface} {where}' there."
                )


def _cure(step: Step) -> str:
    if " netem " in step.lines[0]:
        return (
            "net.latency_ms and net.loss need netem: run 'sudo modprobe sch_netem' there, "
            "or leave them out."
        )
    leftover = f", or 'sudo ip {step.undo}' if that is left over" if step.program == "ip" else ""
    return f"Run 'sudo modprobe -a {MODULES}' there{leftover}."


def _run(program: str, lines: Sequence[str], cure: str) -> None:
    result = subprocess.run(
        [*_privilege(), _find(program), "-batch", "-"],
        input="".join(f"{line}\n" for line in lines),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        said = " ".join(result.stderr.partition("Command failed")[0].split()).rstrip(".")
        if "sudo" in said:
            cure = "Shaping needs root, or sudo without a password for tc and ip."
        raise EddlError(f"{program} fails ({said}). {cure}")


def _privilege() -> list[str]:
    capabilities = Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0]
    if int(capabilities, 16) >> CAP_NET_ADMIN & 1:
        return []
    if not shutil.which("sudo"):
        raise EddlError("shaping needs root, and sudo is not installed. Log in as root.")
    # A password that sudo remembers now may have expired when it is time to undo, hence -k.
    return ["sudo", "-n", "-k"]


def _find(program: str) -> str:
    if path := shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *ADMIN_FOLDERS])):
        return path
    raise EddlError(f"shaping needs {program}. Run 'sudo apt install iproute2' there.")


if __name__ == "__main__":
    serve(hold)
