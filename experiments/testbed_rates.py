"""Does the testbed deliver the rate that is set, and does a sync round take its wire time?

    python experiments/testbed_rates.py    about 2 minutes, on idle cores

Writes results/testbed_rates.csv and results/testbed_rounds.csv. Run as root, it also measures the
rates as the ordinary user `nobody`.
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from benchmark import ROOT, publish, summary

BATCH = 128
FEATURES, CLASSES = 427, 71  # PerNet's
ROUNDS, ROUND_MBPS = 3, 100
AS_NOBODY = [sys.executable, str(ROOT / "tests" / "testbed" / "as_nobody.py")]
USERS = {"ordinary": []} if os.geteuid() else {"root": [], "ordinary": AS_NOBODY}


def train(jobs: int, *settings: str, under: list[str]) -> dict[str, Any]:
    """The summary of a run of so many jobs, on random data."""
    rows = 2 * jobs * BATCH
    features = np.random.default_rng(0).random((rows, FEATURES)) < 0.05
    # Labels come in pairs, so that exactly half the rows are held out.
    values = np.column_stack([features, np.arange(rows) // 2 % CLASSES])
    header = ",".join([*(f"p{index}" for index in range(FEATURES)), "label"])
    command = [sys.executable, "-m", "eddl.cli.train", "cluster=testbed", *settings, "epochs=1"]
    command += ["data=file", "data.path=table.csv", "data.test_fraction=0.5", "out=run"]
    print("eddl-train cluster=testbed", *settings, flush=True)
    with TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "table.csv"), values, "%d", ",", header=header, comments="")
        subprocess.run([*under, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return summary(Path(folder, "run"))


def rate(user: str, mbps: int, duplex: str) -> dict[str, Any]:
    settings = ("workers=1", "model=svm", f"net.mbps={mbps}", f"net.duplex={duplex}")
    [probe] = train(1, *settings, under=USERS[user])["net"]["measured"]
    return {
        "user": user,
        "duplex": duplex,
        "set_mbps": mbps,
        "payload_mbps": probe["mbps"],
        "share": probe["mbps"] / mbps,
    }


def sync_round(workers: int) -> dict[str, Any]:
    settings = (f"workers={workers}", f"net.mbps={ROUND_MBPS}", "net.duplex=half")
    run = train(workers * ROUNDS, "method=sync", "model=pernet", *settings, under=[])
    assert run["jobs_per_worker"] == [ROUNDS] * workers
    round_bytes = 2 * workers * 4 * run["parameters"]
    wire_seconds = round_bytes * 8 / ROUND_MBPS / 1e6
    counters = run["net"]["counters"]
    counted = counters[0]["sent_bytes"] + counters[0]["received_bytes"]
    return {
        "workers": workers,
        "mbps": ROUND_MBPS,
        "rounds": ROUNDS,
        "wire_seconds": wire_seconds,
        "round_seconds": run["train_seconds"] / ROUNDS,
        "time_ratio": run["train_seconds"] / ROUNDS / wire_seconds,
        "model_bytes": ROUNDS * round_bytes,
        "tc_bytes": counted,
        "bytes_ratio": counted / (ROUNDS * round_bytes),
        "dropped_packets": sum(node["dropped_packets"] for node in counters),
    }


def main() -> None:
    cases = product(USERS, (10, 100, 1000), ("full", "half"))
    publish("testbed_rates", [rate(*case) for case in cases])
    publish("testbed_rounds", [sync_round(workers) for workers in (4, 8, 16)])


if __name__ == "__main__":
    main()
