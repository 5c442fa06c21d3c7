"""The default procedure: one run of eddl-train."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.algorithms.effort import reference_step_ms
from eddl.cluster.launch import launch
from eddl.errors import EddlError
from eddl.record.folder import RunFolder
from eddl.record.history import read_table
from eddl.runtimes.sim.simulation import simulate
from eddl.sweep.point import Point, Row
from eddl.sweep.steady import Steady

LEAST_SECONDS = 1e-9  # less is the rounding error of an exchange that took no time

# For estimates only, from one x86-64 core.
START_SECONDS, START_SECONDS_PER_WORKER = 4.0, 0.5
EVENT_SECONDS_PER_JOB = 3e-4
UPDATE_SECONDS_PER_PARAMETER = 7e-9


def programs(point: Point) -> Mapping[str, str]:
    return {}


def seconds(point: Point) -> float:
    config, work = point.config, point.work
    workers = len(config.worker_ranks)
    jobs = ceil(work.train_rows / config.batch_size) * config.epochs
    if budget := config.method.budget:
        step_ms = config.step_ms_of(1) or reference_step_ms(config.model.name, work.parameters)
        jobs = ceil(workers * budget * 1000 / step_ms * 128 / config.batch_size)
    if config.stop_after_jobs:
        jobs = min(jobs, (config.stop_after_jobs + 1) * workers)
    batch = config.batch_size / 128 / 1000
    arithmetic = batch * reference_step_ms(config.model.name, work.parameters)
    arithmetic += work.parameters * UPDATE_SECONDS_PER_PARAMETER
    if point.clock == "virtual":
        return 0.4 + jobs * (EVENT_SECONDS_PER_JOB + arithmetic * (not config.cluster.timing_only))
    if budget:
        return START_SECONDS + START_SECONDS_PER_WORKER * workers + budget
    compute = max(arithmetic, *(batch * (config.step_ms_of(r) or 0) for r in config.worker_ranks))
    transfers = 2 * 32e-6 * work.parameters / (config.net.rate_of(0) or 10_000)
    period = max(compute + transfers, len(config.first_topology().children) * transfers)
    return START_SECONDS + START_SECONDS_PER_WORKER * workers + period * jobs / workers


def perform(point: Point, folder: Path) -> None:
    config = replace(point.config, out=str(folder))
    if point.clock == "virtual":
        code = simulate(config)
    else:
        composed = json.dumps({"config": asdict(config), "columns": None})
        code = launch(config, ["-m", "eddl.cli.train", "--composed", composed])
    if code or read_summary(folder)["status"] != "finished":
        raise EddlError("The run did not finish.")


def rows(point: Point, folder: Path) -> list[Row]:
    config, summary = point.config, read_summary(folder)
    jobs, curve = read_history(folder, "jobs"), read_history(folder, "curve")
    steady = Steady(config, summary["train_rows"], jobs, summary["events"])
    common = {
        "final_topology": summary["topology"],
        "saturation_size": summary["saturation_size"],
        **_rates(steady, summary),
    }
    trained = epochs_trained(summary)
    is_cut_short = config.stop_after_jobs and summary["seconds_to_target"] is None
    last = config.epochs if is_cut_short and steady.foretells else trained
    stages = {config.epochs * stage // point.stages for stage in range(point.stages)}
    earlier = sorted(epochs for epochs in stages if 0 < epochs < last)
    result = []
    for epochs in (*earlier, last):
        if epochs > trained:
            measured = {"train_seconds": steady.seconds_for(int(epochs))}
        elif epochs == last:
            measured = {key: summary[key] for key in ("train_seconds", "leader_bytes")}
            measured |= summary["metrics"]
        else:
            measured = _on_the_way(int(epochs), steady.rows, jobs, curve)
        result.append({"epochs": epochs, "extrapolated": epochs > trained, **measured, **common})
    return result


def epochs_trained(summary: dict[str, Any]) -> float:
    """A target, a budget, lost nodes or skipped entries make them differ from the setting."""
    return float(summary["samples_trained"] / summary["train_rows"])


def _rates(steady: Steady, summary: dict[str, Any]) -> Row:
    seconds, config = summary["train_seconds"], steady.config
    overall = summary["samples_trained"] / seconds if seconds else None
    if config.method.protocol == "gossip" or steady.jobs.empty:  # a peer reports, and has no jobs
        return {"samples_per_second": overall}
    sync_seconds = steady.settled.sync_seconds.mean()
    workers = steady.settled.worker.nunique() if steady.is_disturbed else config.workers
    return {
        "compute_seconds": steady.settled.compute_seconds.mean(),
        "sync_seconds": sync_seconds,
        "buc": workers / sync_seconds if sync_seconds > LEAST_SECONDS else None,
        "samples_per_second": steady.samples_per_second if steady.foretells else overall,
    }


def _on_the_way(epochs: int, rows: int, jobs: pd.DataFrame, curve: pd.DataFrame) -> Row:
    """A score counts only if it was taken as that epoch ended."""
    at = jobs.applied_at[jobs.samples.cumsum() >= epochs * rows].iloc[0]
    samples = jobs.samples[jobs.applied_at <= at].sum()
    row = {"train_seconds": at}
    for score in curve[curve.samples.between(epochs * rows, samples)].head(1).itertuples():
        row |= {"accuracy": score.accuracy, "leader_bytes": score.leader_bytes}
    return row


def read_summary(folder: Path) -> dict[str, Any]:
    if summary := RunFolder(folder).read_summary():
        return summary
    raise EddlError(f"{folder} has no readable summary.json. Delete the folder to run it again.")


def read_history(folder: Path, table: str) -> pd.DataFrame:
    return pd.DataFrame(read_table(RunFolder(folder).history, table))
