"""The content of summary.json."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from itertools import takewhile
from platform import python_version
from typing import Any

import numpy as np

from eddl import __version__
from eddl.config import Config
from eddl.data import Dataset
from eddl.nn import Vector
from eddl.record.history import Progress
from eddl.record.journal import Event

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
        "warnings": list(config.without_effect.values()),
    }


def summarise(
    config: Config,
    weights: Vector,
    progress: Progress,
    jobs: Mapping[int, int],
    events: list[Event],
    rows: int,
) -> dict[str, Any]:
    """The outcome, but for the metrics: scoring takes time that an interrupted run may not have."""
    # A run that was resumed with fewer workers keeps the counts of those that left.
    ranks = sorted({*config.worker_ranks, *jobs})
    return {
        "accuracy": None,
        "metrics": {},
        "train_seconds": progress.seconds,
        "seconds_to_target": None,
        "train_rows": rows,
        "samples_trained": progress.samples,
        "jobs_per_worker": [jobs.get(rank, 0) for rank in ranks],
        "leader_bytes": progress.leader_bytes,
        "bytes_up": progress.bytes_up,
        "bytes_down": progress.bytes_down,
        "weights_sha256": hashlib.sha256(np.ascontiguousarray(weights, "<f4").data).hexdigest(),
        "saturation_size": _latest(events, "size", {"saturation"}),
        "topology": _latest(events, "topology", REGROUPINGS) or config.first_topology().name,
        "events": events,
        "scoring_pause_seconds": 0.0,
    }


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


def _latest(events: list[Event], key: str, kinds: set[str]) -> Any:
    """A resumed run measures and plans anew, so only what came since then counts."""
    since = takewhile(lambda event: event["kind"] not in STARTS, reversed(events))
    return next((event[key] for event in since if event["kind"] in kinds), None)
