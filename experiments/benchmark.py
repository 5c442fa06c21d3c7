"""What the benchmarks share. Their runs go through the sweep runner, into its cache."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_info

from eddl.cli.compose import configure
from eddl.sweep.cache import Cache
from eddl.sweep.procedure import Point
from eddl.sweep.processes import execute
from eddl.sweep.provenance import provenance
from eddl.sweep.published import compare_benchmark, destination, runs_folder
from eddl.sweep.table import warnings_in
from eddl.sweep.training import read_history, read_summary

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"
RUNS = runs_folder(ROOT)
AT_THE_START = provenance()  # a benchmark may take an hour, in which the checkout moves on


def train(*settings: str) -> Path:
    """The folder of a finished run with these settings."""
    return measure(Point(configure(settings), settings), " ".join(["eddl-train", *settings]))


def train_in_new_process(*settings: str) -> None:
    """Into the cache. This process has loaded its MPI, so MPI4PY_LIBMPI no longer changes that."""
    if code := subprocess.run([sys.executable, __file__, RUNS, *settings]).returncode:
        sys.exit(code)


def measure(point: Point, title: str) -> Path:
    """The point's folder. It is performed only if the cache lacks it, so a benchmark resumes."""
    cache = Cache(RUNS)
    folder = cache.folder(point)

    def ended(point: Point, seconds: float, error: str | None) -> None:
        if error:
            sys.exit(f"{title} failed: {error} See {folder}")
        for warning in warnings_in(folder):
            print(f"warning: {warning}", file=sys.stderr)

    if not cache.has(point):
        print(title, flush=True)
        execute([point], cache, ended)
    return folder


def data_file(name: str) -> Path:
    """Where a benchmark keeps data that it makes."""
    (RUNS / "data").mkdir(parents=True, exist_ok=True)
    return RUNS / "data" / name


def summary(run: Path) -> dict[str, Any]:
    return read_summary(run)


def jobs(run: Path) -> pd.DataFrame:
    return read_history(run, "jobs")


def blas_kernel() -> str:
    """NumPy's. It can halve EDDL's step time, so a benchmark of unpaced work records it."""
    return str(next(filter(None, (each.get("architecture") for each in threadpool_info())), ""))


def publish(name: str, rows: list[dict[str, Any]]) -> None:
    """Write a benchmark's table. Only under experiments/publish.py does it replace the last."""
    table, path = pd.DataFrame(rows), destination(RESULTS / f"{name}.csv")
    table.assign(**AT_THE_START).to_csv(path, index=False, float_format="%.4g")
    print(table.to_string(index=False, float_format="%.4g"))
    print(f"Wrote {path}", *compare_benchmark(path), sep="\n")


if __name__ == "__main__":
    RUNS = Path(sys.argv[1])
    train(*sys.argv[2:])
