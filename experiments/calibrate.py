"""The simulator against the testbed: the same short run in both, with ODROID pacing.

python experiments/calibrate.py    about 15 minutes; writes results/calibration.csv
"""

from itertools import product
from pathlib import Path

import numpy as np
from benchmark import ROOT, publish, summary, train

JOBS_PER_WORKER = 4
BATCH = 128
FEATURES, CLASSES = 427, 71


def table_of(rows: int) -> Path:
    """Random data in PerNet's shape, sized so that an epoch gives every worker as many jobs."""
    path = ROOT / "runs" / "calibration" / f"random_{rows}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    features = np.random.default_rng(0).random((rows, FEATURES)) < 0.05
    header = ",".join([*(f"p{index}" for index in range(FEATURES)), "label"])
    values = np.column_stack([features, np.arange(rows) % CLASSES])
    np.savetxt(path, values, "%d", ",", header=header, comments="")
    return path


def main() -> None:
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
                "testbed_warnings": len(real["warnings"]),
            }
        )
    publish("calibration", rows)


if __name__ == "__main__":
    main()
