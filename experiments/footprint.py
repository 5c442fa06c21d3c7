"""Accuracy on real data, and what the ranks use while they work and while they wait.

python experiments/footprint.py [MNIST_FOLDER NATICUSDROID_FILE]    writes results/footprint.csv
"""

import sys

import numpy as np
from benchmark import data_file, publish, summary, train


def large_table() -> str:
    """The path of 45,000 synthetic rows of 784 numbers: 141 MB."""
    path = data_file("large_table.npz")
    if not path.exists():
        rows = np.random.default_rng(0).standard_normal((45_000, 784), np.float32)
        np.savez(path, X=rows, y=rows[:, :10].argmax(axis=1))
    return str(path)


def main(mnist: str = "null", naticusdroid: str = "null") -> None:
    cases = {
        "synthetic": ("workers=4", "epochs=10"),
        "naticusdroid": (
            "data=naticusdroid",
            f"data.path={naticusdroid}",
            "workers=4",
            "epochs=10",
        ),
        "mnist lenet": ("model=lenet", "data=mnist", f"data.path={mnist}", "workers=2", "epochs=5"),
        "mnist pernet async": ("method=async", "data=mnist", f"data.path={mnist}", "epochs=2"),
        "auto, 10 million parameters": (
            *("method=auto", "model=mlp", "model.hidden=[2110,2110,2110]", "workers=2"),
            *("epochs=2", "method.choose_workers=false"),
        ),
        "auto, 141 MB of data": (
            *("method=auto", "model=mlp", "data=file", f"data.path={large_table()}", "epochs=1"),
        ),
        # One round, in which every rank spends nearly all its time waiting for the pace.
        "waiting": ("workers=4", "batch_size=1664", "step_ms=1000", "epochs=1"),
    }
    rows = []
    for case, settings in cases.items():
        result = summary(train(*settings))
        leader, *workers = result["ranks"]
        rows.append(
            {
                "case": case,
                "accuracy": result["accuracy"],
                "unseen_accuracy": result["metrics"]["unseen_accuracy"],
                "train_seconds": result["train_seconds"],
                "worker_peak_mb": max(worker["peak_memory_mb"] for worker in workers),
                "leader_peak_mb": leader["peak_memory_mb"],
                "worker_cpu_share": max(worker["cpu_share"] for worker in workers),
                "leader_cpu_share": leader["cpu_share"],
            }
        )
    publish("footprint", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
