"""Runs of eddl-train for the benchmarks. They are kept under runs/, so a benchmark resumes."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.cli.compose import configure
from eddl.runtimes.sim.simulation import simulate
from eddl.sweep.training import read_history

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"


def train(benchmark: str, *settings: str) -> Path:
    """The folder of a finished run with these settings."""
    name = hashlib.sha256(" ".join(settings).encode()).hexdigest()[:12]
    out = ROOT / "runs" / benchmark / name
    if not (out / "summary.json").exists() or summary(out)["status"] != "finished":
        # A timing that spans a restart would not be a steady one.
        shutil.rmtree(out, ignore_errors=True)
        print("eddl-train", *settings, flush=True)
        if _run([*settings, f"out={out}"]):
            raise SystemExit(1)
    return out


def _run(arguments: list[str]) -> int:
    if "cluster=sim" in arguments:  # in this process, since starting one takes longer
        with redirect_stdout(io.StringIO()):
            return simulate(configure(arguments))
    command = [sys.executable, "-m", "eddl.cli.train", *arguments]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode


def summary(run: Path) -> dict[str, Any]:
    return dict(json.loads((run / "summary.json").read_text()))


def jobs(run: Path) -> pd.DataFrame:
    return read_history(run, "jobs")


def publish(name: str, rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")
    print(table.to_string(index=False, float_format="%.4g"))
