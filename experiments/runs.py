"""Runs of eddl-train for the benchmarks. They are cached as a sweep's are, so it resumes."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.cli.compose import configure
from eddl.runtimes.sim.simulation import simulate
from eddl.sweep.cache import Cache
from eddl.sweep.point import Point
from eddl.sweep.training import read_history

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"


def train(benchmark: str, *settings: str) -> Path:
    """The folder of a finished run with these settings."""
    point, cache = Point(configure(settings), settings), Cache(ROOT / "runs" / benchmark)
    if not cache.has(point):
        cache.create()
        print("eddl-train", *settings, flush=True)
        if _run([*settings, f"out={cache.renew(point)}"]):
            raise SystemExit(1)
        cache.seal(point)
    return cache.folder(point)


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
