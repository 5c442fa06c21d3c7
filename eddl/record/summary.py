"""The content of summary.json."""

import hashlib
from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from itertools import takewhile
from platform import python_version
from typing import Any

from eddl import __version__
from eddl.config import Config
from eddl.data import Dataset
from eddl.nn import Vector
from eddl.record.history import History, Progress

LIBRARIES = ("numpy", "mpi4py", "h5py", "hydra-core")
REGROUPINGS = {"split", "regroup", "merge", "refit"}
STARTS = {"resumed", "restart"}


def describe_run(
    config: Config, dataset: Dataset, data_sha256: str, parameters: int
) -> dict[str, Any]:
    """What it takes to repeat the run."""
    return {
        "seed": config.seed,
        "parameters": parameters,
        "data": {
            "name": dataset.name,
            "synthetic": dataset.synthetic,
            "train_rows": dataset.rows,
            "test_rows": len(dataset.test),
            "sha256": data_sha256,
            "notes": list(dataset.notes),
            **_holdings(dataset),
        },
        "config": asdict(config),
        "versions": {
            "eddl": __version__,
            "python": python_version(),
            **{name: version(name) for name in LIBRARIES},
        },
        "emulated_devices": config.step_ms_of(1) is not None,
        "net": {},
        "warnings": [],
    }


def summarise(
    config: Config, weights: Vector, progress: Progress, history: History, rows: int
) -> dict[str, Any]:
    """The outcome, but for the metrics: scoring takes time that an interrupted run may not have."""
    jobs = Counter(job.worker for job in history.jobs)
    # A run that was resumed with fewer workers keeps the counts of those that left.
    ranks = sorted({*config.worker_ranks, *jobs})
    target = config.target_accuracy
    reached = (score.seconds for score in history.curve if target and score.accuracy >= target)
    return {
        "accuracy": None,
        "metrics": {},
        "train_seconds": progress.seconds,
        "seconds_to_target": next(reached, None),
        "train_rows": rows,
        "samples_trained": progress.samples,
        "jobs_per_worker": [jobs[rank] for rank in ranks],
        "leader_bytes": progress.leader_bytes,
        "weights_sha256": hashlib.sha256(weights.astype("<f4").tobytes()).hexdigest(),
        "saturation_size": _latest(history, "size", {"saturation"}),
        "topology": _latest(history, "topology", REGROUPINGS) or config.first_topology().name,
        "events": history.events,
        "scoring_pause_seconds": 0.0,
    }


def ramp_warnings(config: Config, events: list[dict[str, Any]]) -> list[str]:
    reached = max((event["workers"] for event in events if event["kind"] == "buc"), default=0)
    if not config.saturation.ramp or reached >= config.workers:
        return []
    return [
        f"The run ended when the ramp had measured {reached} of {config.workers} workers. "
        "Add epochs to see the rest."
    ]


def _holdings(dataset: Dataset) -> dict[str, Any]:
    classes = dataset.strata_names or dataset.schema.classes
    held = [
        {
            "rank": rank,
            "classes": {name: n for name, n in zip(classes, counts.tolist(), strict=True) if n},
        }
        for rank, counts in (dataset.holdings or {}).items()
    ]
    return {"holdings": held} if held else {}


def _latest(history: History, key: str, kinds: set[str]) -> Any:
    """A resumed run measures and plans anew, so only what came since then counts."""
    since = takewhile(lambda event: event["kind"] not in STARTS, reversed(history.events))
    return next((event[key] for event in since if event["kind"] in kinds), None)
