"""Whether a run's memory and its writes stay flat as it goes on, and gossip's as its link slows.

python experiments/long_runs.py    writes results/long_runs.csv
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import benchmark
import numpy as np
import psutil

ROWS, BATCH_SIZE = 1000, 8
JOBS_AN_EPOCH = ROWS * 4 // 5 // BATCH_SIZE
GOSSIP = ("method=gosgd", "model.hidden=[700,700]", "method.probability=0.5", "workers=2")


def write_table(path: Path) -> None:
    features = np.random.default_rng(0).normal(size=(ROWS, 8))
    table = np.column_stack([features, features[:, :3].argmax(axis=1)])
    header = ",".join([*"abcdefgh", "label"])
    np.savetxt(path, table, "%.4g", ",", header=header, comments="")


def measure(out: Path, *settings: str) -> dict[str, float]:
    """The peak memory of a simulated run, and what it wrote between its last few checkpoints."""
    command = [sys.executable, "-m", "eddl.cli.train", "cluster=sim", *settings, f"out={out}"]
    print("eddl-train cluster=sim", *settings, flush=True)
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    written: dict[int, int] = {}  # by the time of each checkpoint
    peak_kib = 0
    while process.poll() is None:
        with suppress(OSError, IndexError, psutil.Error):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = int(status.split("VmHWM:")[1].split()[0])
            written.setdefault(
                (out / "run.h5").stat().st_mtime_ns, process.io_counters().write_chars
            )
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"The run with {' '.join(settings)} failed.")
    summary = json.loads((out / "summary.json").read_text())
    # The last two are the final checkpoint and the results, which have the whole history.
    between = [later - earlier for earlier, later in pairwise(list(written.values())[:-2])]
    return {
        "jobs": sum(summary["jobs_per_worker"]),
        "peak_mb": round(peak_kib * 1024 / 1e6, 1),
        "kb_a_checkpoint": round(median(between[-5:]) / 1e3) if between else np.nan,
        "accuracy": round(summary["accuracy"], 4),
    }


def main() -> None:
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder / "table.csv")
        small = ("data=file", f"data.path={folder / 'table.csv'}", "model=mlp", "model.hidden=[16]")
        for method in ("sync", "async"):
            for jobs in (100_000, 1_000_000):
                length = f"batch_size={BATCH_SIZE}", f"epochs={jobs // JOBS_AN_EPOCH}"
                settings = *small, *length, f"method={method}", "workers=4"
                result = measure(folder / f"{method}{jobs}", *settings)
                rows.append({"method": method, "mbps": None, **result})
        for mbps in (None, 1):
            result = measure(folder / f"gossip{mbps}", *GOSSIP, f"net.mbps={mbps or 'null'}")
            rows.append({"method": "gosgd", "mbps": mbps, **result})
    benchmark.publish("long_runs", rows)


if __name__ == "__main__":
    main()
