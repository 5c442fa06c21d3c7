"""Which code made a result, when, and on what."""

import hashlib
import os
import platform
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from eddl import __version__
from eddl.errors import EddlError
from eddl.parts import PACKAGE
from eddl.runtimes.mpi.library import library

PROVENANCE = ("commit", "clean", "date", "cpu", "mpi")
CPU_INFO = Path("/proc/cpuinfo")


def provenance() -> dict[str, str]:
    """An installed package has its version in place of a commit, and no `clean`."""
    commit, clean = state_of(PACKAGE.parent) or (f"v{__version__}", "")
    values = commit, str(clean), datetime.now(UTC).date().isoformat(), _cpu(), _mpi()
    return dict(zip(PROVENANCE, values, strict=True))


def state_of(checkout: Path) -> tuple[str, bool] | None:
    """Its commit, and whether it is clean. results/ does not count, since publishing changes it."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(checkout), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            changes = git("status", "--porcelain", "--", ".", ":!results")
            return git("rev-parse", "--short=12", "HEAD"), not changes
    return None


@cache
def rounding() -> str:
    """A name for how this machine rounds, which follows its processor, BLAS and NumPy."""
    x = np.random.default_rng(0).random((600, 600), np.float32)
    with threadpool_limits(1):
        products = x @ x, x[:64] @ x.T, x[:8, :32].T @ x[:8, :10]
        factors = np.linalg.qr(x[:, :8])[0], np.linalg.eigh(x[:32] @ x[:32].T)[1]
    ties = np.argpartition(x[0].round(1), -100)  # which top-k has to break
    results = *products, *factors, np.exp(x), np.log1p(x), x.sum(axis=1), ties
    return "r" + hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest()[:8]


@cache
def _cpu() -> str:
    """ARM boards give the board's name, as Model or Hardware."""
    text = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    names = re.findall(r"^(?:model name|Model|Hardware)\s*: (.+)", text, re.MULTILINE)
    return f"{names[-1] if names else platform.machine()}, {os.cpu_count()} cores"


@cache
def _mpi() -> str:
    try:
        return " ".join(library(may_restart=False))
    except EddlError:  # the simulator needs none
        return "none"
