"""From a measured point's folder to its rows: one for each workload and repeat."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.record.files import require_known_version
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import open_hdf5
from eddl.sweep.overhead.options import MEASUREMENTS
from eddl.sweep.overhead.workloads import WORKLOADS


def rows(folder: Path) -> list[dict[str, Any]]:
    measured = json.loads((folder / MEASUREMENTS).read_bytes())
    require_known_version(folder / MEASUREMENTS, measured["format_version"])
    with open_hdf5(RunFolder(folder).history, "run") as file:
        jobs = pd.DataFrame({name: column[:] for name, column in file["jobs"].items()})
        about = json.loads(file["about"][()])
    jobs[["issued_at", "applied_at"]] += measured["training_began"]
    undisturbed = _undisturbed(jobs, measured, about)
    spans = jobs.groupby("worker")["applied_at"]
    all_at_work = spans.ngroups == about["config"]["workers"]
    return [
        {
            "node": measured["options"]["node"],
            "workload": beside["workload"],
            "repeat": index // len(WORKLOADS),
            "unit": WORKLOADS[beside["workload"]].unit,
            "alone": alone["rate"],
            "beside": beside["rate"],
            "slowdown": 1 - beside["rate"] / alone["rate"],
            "steady": all_at_work
            and bool(spans.min().max() <= beside["began"] and beside["ended"] <= spans.max().min()),
            "beside_cpu_share": beside["cpu"],
            "beside_samples_per_second": float(jobs_per_second(jobs, beside) @ jobs["samples"]),
            **undisturbed,
        }
        for index, (alone, beside) in enumerate(
            zip(measured["alone"], measured["beside"], strict=True)
        )
    ]


def jobs_per_second(jobs: pd.DataFrame, window: dict[str, Any]) -> "pd.Series[float]":
    """Each job's part in the window's rate. It counts by the share of its life that is inside."""
    began, ended = float(window["began"]), float(window["ended"])
    inside = jobs["applied_at"].clip(began, ended) - jobs["issued_at"].clip(began, ended)
    return inside / (jobs["applied_at"] - jobs["issued_at"]) / (ended - began)


def _undisturbed(
    jobs: pd.DataFrame, measured: dict[str, Any], about: dict[str, Any]
) -> dict[str, float]:
    """What training takes of the node while no workload runs."""
    rates = jobs_per_second(jobs, measured["undisturbed"])
    own = rates[jobs["worker"] == measured["rank"]] if measured["rank"] else rates
    exchange_mbit = 2 * 32 * about["parameters"] / 1e6
    return {
        "undisturbed_cpu_share": measured["undisturbed"]["cpu"],
        "undisturbed_link_share": float(own.sum() * exchange_mbit / about["config"]["net"]["mbps"]),
        "undisturbed_samples_per_second": float(rates @ jobs["samples"]),
        "undisturbed_compute_seconds": float(rates @ jobs["compute_seconds"] / rates.sum()),
    }
