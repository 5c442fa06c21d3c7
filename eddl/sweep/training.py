"""A point's run of eddl-train: what it trains on, how long it should take, and what it leaves."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.algorithms.effort import reference_step_ms
from eddl.cluster.launch import launch, rank_arguments
from eddl.cluster.time_scale import with_time_scale
from eddl.config import Config
from eddl.data import Dataset, DataSettings
from eddl.data.load import load_dataset
from eddl.data.shards import load_all
from eddl.errors import EddlError
from eddl.nn.models import model_for
from eddl.record.folder import RunFolder
from eddl.record.hdf5 import read_table
from eddl.record.run import suited
from eddl.runtimes.sim.simulation import simulate

DIVIDING = ("partition", "alpha", "shards")
BYTES = ("leader_bytes", "bytes_up", "bytes_down")  # in a summary, and at each point of a curve

# For estimates only, from one x86-64 core.
START_SECONDS, START_SECONDS_PER_WORKER = 4.0, 0.5
EVENT_SECONDS_PER_JOB = 3e-4
UPDATE_SECONDS_PER_PARAMETER = 7e-9


@dataclass(frozen=True)
class Work:
    """The identity and the size of what a point trains on."""

    data_sha256: str
    synthetic: bool
    train_rows: int
    test_rows: int
    parameters: int


_KNOWN: dict[str, Work] = {}  # so that a data set is read once, however many points share it


def data_digest(data: Dataset, parts: Mapping[int, Dataset]) -> str:
    """Of the entries, their features' names, and which node holds which."""
    held = {rank: own.fingerprint() for rank, own in parts.items()}
    identity = [replace(data, pooled=False).fingerprint(), data.schema.to_dict(), held]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def work_of(config: Config) -> Work:
    """Raises if the data cannot be read, or the model does not fit it."""
    own = config.data.is_own
    undivided: dict[str, Any] = {key: getattr(DataSettings, key) for key in DIVIDING}
    whole = config.data if own else replace(config.data, **undivided)
    name = repr((whole, config.model, own and config.holders))
    if name not in _KNOWN:
        data, parts = load_all(whole, config.holders, 0) if own else (load_dataset(whole), {})
        model = model_for(config.model, suited(data, config).schema)
        digest = data_digest(data, parts)
        _KNOWN[name] = Work(digest, data.synthetic, data.rows, data.test_rows, model.size)
    return _KNOWN[name]


def estimate_seconds(config: Config, work: Work) -> float:
    workers, batch = len(config.worker_ranks), config.batch_size / 128 / 1000
    step_ms = reference_step_ms(config.model.name, work.parameters)
    jobs = ceil(work.train_rows / config.batch_size) * config.epochs
    if rounds := config.last_round:
        method = config.method
        steps = (method.epochs_a_job or 0) * work.train_rows / workers / config.batch_size
        jobs = ceil(rounds * method.sample_size(workers) * (steps or method.local_steps or 4))
    if budget := config.method.budget:
        jobs = ceil(workers * budget / batch / (config.step_ms_of(1) or step_ms))
    if config.stop_after_jobs:
        jobs = min(jobs, (config.stop_after_jobs + 1) * workers)
    arithmetic = batch * step_ms + work.parameters * UPDATE_SECONDS_PER_PARAMETER
    if config.cluster.name == "sim":
        return 0.4 + jobs * (EVENT_SECONDS_PER_JOB + arithmetic * (not config.cluster.timing_only))
    if budget:
        return START_SECONDS + START_SECONDS_PER_WORKER * workers + budget
    compute = max(arithmetic, *(batch * (config.step_ms_of(r) or 0) for r in config.worker_ranks))
    transfers = 2 * 32e-6 * work.parameters / (config.net.rate_of(0) or 10_000)
    period = max(compute + transfers, len(config.first_topology().children) * transfers)
    seconds = config.time_scale * period * jobs / workers
    return START_SECONDS + START_SECONDS_PER_WORKER * workers + seconds


def train(config: Config, folder: Path) -> None:
    config = with_time_scale(replace(config, out=str(folder)))
    is_simulated = config.cluster.name == "sim"
    code = simulate(config) if is_simulated else launch(config, rank_arguments(config))
    if code or read_summary(folder)["status"] != "finished":
        raise EddlError("The run did not finish.")


def logged_error(log: Path) -> str | None:
    """EDDL's first message in a log, with the frames of a user's code that follow it."""
    text = log.read_text(errors="replace") if log.exists() else ""
    frames = r"(\n(?!eddl: ).*)*?\n  File .*(\n  .*)*"
    found = re.search(rf"^eddl: (.*({frames})?)", text, re.MULTILINE)
    return found[1] if found else None


def read_summary(folder: Path) -> dict[str, Any]:
    if summary := RunFolder(folder).read_summary():
        return summary
    raise EddlError(f"{folder} has no readable summary.json. Delete the folder to run it again.")


def read_history(folder: Path, table: str) -> pd.DataFrame:
    return pd.DataFrame(read_table(RunFolder(folder).history, table))


def epochs_trained(summary: dict[str, Any]) -> float:
    """A target, a budget, lost nodes or skipped entries make them differ from the setting."""
    return float(summary["samples_trained"] / summary["train_rows"])
