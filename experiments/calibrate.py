"""The simulator against the testbed: the same short run in both.

python experiments/calibrate.py         at the paper's pace; writes results/calibration.csv
python experiments/calibrate.py rpi4    with every cost charged; writes results/calibration.rpi4.csv

Each takes 10 to 20 minutes.
"""

import sys
from itertools import product
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from benchmark import data_file, jobs, publish, summary, train

JOBS_PER_WORKER = 4
BATCH = 128
FEATURES, CLASSES = 427, 71
LENGTHS = {
    "ethernet1000": {
        "sync": "epochs=2",
        "lrs": "epochs=4",
        "auto": "epochs=2",
        "fedavg": "rounds=6",
        "gosgd": "epochs=6",
    },
    "wifi": {
        "sync": "stop_after_jobs=2",
        "lrs": "stop_after_jobs=3",
        "auto": "epochs=2",
        "fedavg": "rounds=2",
        "gosgd": "epochs=1",
    },
}


def table_of(rows: int) -> Path:
    """Random data in PerNet's shape, sized so that an epoch gives every worker as many jobs."""
    path = data_file(f"random_{rows}.csv")
    features = np.random.default_rng(0).random((rows, FEATURES)) < 0.05
    header = ",".join([*(f"p{index}" for index in range(FEATURES)), "label"])
    values = np.column_stack([features, np.arange(rows) % CLASSES])
    np.savetxt(path, values, "%d", ",", header=header, comments="")
    return path


def pace_overrun(run_summary: dict[str, Any]) -> float:
    """The share by which the host fell behind an emulated device, on the worst rank."""
    return float(max(each["pace_overrun"] for each in run_summary["ranks"]))


def at_the_papers_pace() -> None:
    rows = []
    for workers, mbps, duplex, method in product(
        (1, 2, 4, 8, 16), (100, 1000), ("half", "full"), ("sync", "async")
    ):
        table = table_of(2 * workers * JOBS_PER_WORKER * BATCH)
        settings = [f"workers={workers}", f"net.mbps={mbps}", f"net.duplex={duplex}"]
        settings += [f"method={method}", "device=odroid_xu4", "epochs=1"]
        settings += ["data=file", f"data.path={table}", "data.test_fraction=0.5"]
        real, virtual = (
            summary(train(f"cluster={cluster}", *settings)) for cluster in ("testbed", "sim")
        )
        rows.append(
            {
                "method": method,
                "workers": workers,
                "mbps": mbps,
                "duplex": duplex,
                "jobs": sum(real["jobs_per_worker"]),
                "testbed_seconds": real["train_seconds"],
                "simulated_seconds": virtual["train_seconds"],
                "error_percent": 100 * (virtual["train_seconds"] / real["train_seconds"] - 1),
                "same_weights": real["weights_sha256"] == virtual["weights_sha256"],
                "pace_overrun": pace_overrun(real),
            }
        )
    publish("calibration", rows)


def on_boards(device: str, *methods: str) -> None:
    """If `methods` are named, only those run."""
    rows = []
    grid = product(LENGTHS, (4, 16), LENGTHS["wifi"])
    cases = [(net, workers, method, LENGTHS[net][method]) for net, workers, method in grid]
    # In two epochs, auto's jobs are a quarter of a step. In fifteen they are whole ones.
    cases += [(net, 4, "auto", "epochs=15") for net in LENGTHS]
    for net, workers, method, length in (c for c in cases if c[2] in methods or not methods):
        table = table_of(2 * workers * JOBS_PER_WORKER * BATCH)
        settings = [f"device={device}", f"net={net}", f"workers={workers}", f"method={method}"]
        settings += ["data=file", f"data.path={table}", "data.test_fraction=0.5", "model=pernet"]
        settings += [length, "method.choose_workers=false"]  # or so short a run would use few
        # Whole models keep a shared channel so busy that few workers compute at once.
        scale = ["cluster.time_scale=2"] if net == "wifi" and method != "auto" else []
        runs = train("cluster=testbed", *settings, *scale), train("cluster=sim", *settings)
        real, virtual = (summary(run)["train_seconds"] for run in runs)
        real_sync, virtual_sync = (jobs(run)["sync_seconds"].mean() for run in runs)
        rows.append(
            {
                "method": method,
                "workers": workers,
                "net": net,
                "length": length,
                "time_scale": summary(runs[0])["time_scale"],
                "testbed_seconds": real,
                "simulated_seconds": virtual,
                "error_percent": 100 * (virtual / real - 1),
                "testbed_sync_seconds": real_sync,
                "simulated_sync_seconds": virtual_sync,
                "sync_error_percent": 100 * (virtual_sync / real_sync - 1),
                "pace_overrun": pace_overrun(summary(runs[0])),
            }
        )
    publish(f"calibration.{device}", sorted(rows, key=itemgetter("method", "workers", "net")))


if __name__ == "__main__":
    on_boards(*sys.argv[1:]) if sys.argv[1:] else at_the_papers_pace()
