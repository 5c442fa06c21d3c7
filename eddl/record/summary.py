"""The content of summary.json, with the reasons not to trust a run among its warnings.

An MPI run adds these fields:

- `relay_seconds` is the time that sending the rows took, before training.
- `copy_on` is the host that has the second copy of the checkpoint.
- `constant_bytes_sent` counts the constants of a module that differed between ranks.
- `first_weights_sent` tells whether, under a codec, the ranks' first weights differed.
- `ranks` has each rank's `host`, `machine`, `bits`, `cores`, `blas_threads` and versions. At the
  end it gains `cpu_share` (of one core), `peak_memory_mb`, `pace_overrun` and `residual_restored`.

The counts of bytes leave out MPI's and TCP's headers, heartbeats and the second copy. What a peer
sends to a peer counts in both `bytes_up` and `bytes_down`.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version
from itertools import takewhile
from math import prod, sqrt
from platform import python_version
from typing import Any

import numpy as np

from eddl import __version__
from eddl.config import Config
from eddl.data import Dataset
from eddl.nn import Vector
from eddl.record.hdf5 import Progress
from eddl.record.journal import Event, Events

LIBRARIES = ("numpy", "mpi4py", "h5py", "hydra-core")
REGROUPINGS = {"split", "regroup", "merge", "undo", "refit"}
STARTS = {"resumed", "restart"}

# A model has learnt something once it leads the largest class by this share of that one's errors,
# and by this many standard errors.
LEAST_GAIN, STANDARD_ERRORS = 0.05, 2
TOLERATED_OVERRUN = 0.1
TOLERATED_SHORTFALL = 0.01

Summary = dict[str, Any]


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
            "test_rows": dataset.test_rows,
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
        "emulated_devices": config.is_emulated,
        "time_scale": config.time_scale,
        "net": {},
        "warnings": [
            *config.without_effect.values(),
            *_samples_nobody(config),
            *_links_too_fast(config),
            *dataset.warnings,
        ],
    }


def _links_too_fast(config: Config) -> Iterator[str]:
    for rank in config.ranks if config.workers else ():
        device, mbps = config.device.of(rank), config.net.rate_of(rank) or 0
        if mbps > (device.fastest_link_mbps or mbps):
            yield (
                f"The fastest link of {device.name} has {device.fastest_link_mbps:g} Mbps, so real "
                f"boards would be slower than at net.mbps={config.net.rate_of(rank):g}."
            )
            return


def _samples_nobody(config: Config) -> Iterator[str]:
    fraction, nodes = config.method.fraction, len(config.worker_ranks)
    if not round(fraction * nodes):
        yield f"method.fraction={fraction:g} of {nodes} nodes is nobody, so one node is sampled."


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
        "node_accuracy": None,
        "train_seconds": progress.seconds,
        "joules": None,
        "rounds": progress.rounds if config.method.has_rounds else None,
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


def doubts(config: Config, dataset: Dataset, summary: Summary, events: Events) -> list[str]:
    return [
        *_no_better_than_guessing(config, dataset, summary),
        *_nodes_lost(config, summary),
        *_scored_in_part(config, dataset, summary),
        *_work_lost(config, summary, events),
        *_overrun(config, summary),
        *_cut_short(config, summary),
    ]


def _no_better_than_guessing(config: Config, dataset: Dataset, summary: Summary) -> Iterator[str]:
    metrics = summary["metrics"]
    if not metrics or config.stop_after_jobs:  # it only keeps time
        return
    if dataset.schema.is_regression:
        if (metrics["r2"] or 0) <= LEAST_GAIN:
            r2 = "no R²" if metrics["r2"] is None else f"an R² of {metrics['r2']:.3f}"
            yield (
                f"The model has {r2}, which is not clearly better than always giving the mean. "
                "Check the label, lr and epochs."
            )
        return
    share, labels = metrics["largest_class"], dataset.test_rows * prod(dataset.schema.target_shape)
    noise = STANDARD_ERRORS * sqrt(share * (1 - share) / labels)
    # On very few rows even a perfect score is within the noise.
    margin = min(max(LEAST_GAIN * (1 - share), noise), (1 - share) / 2)
    if summary["accuracy"] <= share + margin:
        yield (
            f"The model scores {summary['accuracy']:.1%}, which is not clearly better than the "
            f"{share:.1%} of always naming the largest class. Check the label, lr and epochs."
        )


def absent(events: Iterable[Event]) -> dict[int, str]:
    """The ranks that are away after these events, each with the kind of event that says so."""
    away: dict[int, str] = {}
    for event in events:
        if event["kind"] in STARTS:  # a killed rank starts again, if its host answers
            away = {rank: away[rank] for rank in away.keys() - event.get("hosts", away)}
        elif event["kind"] in ("loss", "leave"):
            away[event["rank"]] = event["kind"]
        elif event["kind"] == "join":
            away.pop(event["rank"], None)
    return away


def _nodes_lost(config: Config, summary: Summary) -> Iterator[str]:
    """Others can stand in for a worker, but not for a node whose data they do not have."""
    joined = (event["rank"] for event in summary["events"] if event["kind"] == "join")
    ranks, away = {*config.worker_ranks, *joined}, set(absent(summary["events"]))
    if config.keeps_data_on_nodes:
        if away:
            yield (
                f"Ranks {sorted(away)} were lost or stood by, and did not come back. "
                "Their data was not trained on after that."
            )
        late = sorted({each["rank"] for each in summary["events"] if each["kind"] == "overdue"})
        if late and config.method.budget:
            yield (
                f"Ranks {late} were too slow for the budget, so rounds went on without their "
                "data. Raise method.budget_seconds, or leave them out."
            )
    elif len(away & ranks) > len(ranks) / 2:
        yield (
            f"{len(away & ranks)} of {len(ranks)} workers were gone by the end, so the times are "
            "not those of the whole cluster."
        )


def _scored_in_part(config: Config, dataset: Dataset, summary: Summary) -> Iterator[str]:
    by_rank = dict(
        zip(
            dataset.test_holdings,
            summary["node_accuracy"] or summary.get("node_rmse") or (),
            strict=False,
        )
    )
    if silent := [rank for rank, accuracy in by_rank.items() if accuracy is None]:
        yield f"Ranks {silent} did not score the model, so the score leaves out their rows."
    target, accuracy = config.target_accuracy, summary["accuracy"]
    reached = summary["seconds_to_target"] is not None
    if by_rank and reached and target and accuracy and accuracy < target - TOLERATED_SHORTFALL:
        yield (
            f"The nodes' latest scores reached {target:.1%}, but the saved model scores "
            f"{accuracy:.1%} on all of them together."
        )


def _work_lost(config: Config, summary: Summary, events: Events) -> Iterator[str]:
    jobs, stale = sum(summary["jobs_per_worker"]), events.counts["stale"]
    if stale > jobs:
        yield (
            f"{stale:,} updates were thrown away as too stale, and only {jobs:,} applied. "
            "Raise method.max_staleness."
        )
    repeated = sum(event.get("repeated_seconds", 0) for event in summary["events"])
    if repeated > summary["train_seconds"] / 2:
        yield (
            f"Restarts undid {repeated:,.1f} s of the run's {summary['train_seconds']:,.1f} s. "
            "Lower checkpoint_seconds."
        )
    share = summary["samples_trained"] / (config.epochs * summary["train_rows"])
    ends_early = (
        config.length[0] != "epochs" or config.stop_after_jobs or summary["seconds_to_target"]
    )
    if share < 0.5 and not ends_early:
        yield f"The nodes trained only {share:.0%} of the entries of {config.epochs} epochs."
    for event in [event for event in summary["events"] if event["kind"] == "agreement"][-1:]:
        if (skipped := event.get("skipped_share", 0)) > 0.5:
            yield (
                f"The links could not carry {skipped:.0%} of the pushes, so those were skipped. "
                "Lower method.probability, or use a smaller model."
            )


def _overrun(config: Config, summary: Summary) -> Iterator[str]:
    budget, seconds = config.method.budget, summary["train_seconds"]
    if budget and seconds > (1 + TOLERATED_OVERRUN) * budget:
        yield f"The run took {seconds:,.1f} s, although method.budget_seconds={budget:g}."


def _cut_short(config: Config, summary: Summary) -> Iterator[str]:
    """Settings that were to act later than the run lasted."""
    events = summary["events"]
    end = max([summary["train_seconds"], *(event["at"] for event in events)])
    timed = {
        "faults": config.faults,
        "net.changes": config.net.changes,
        "device.load": config.device.load,
    }
    for key, entries in timed.items():
        if late := [entry["at"] for entry in entries if entry["at"] > end]:
            yield (
                f"{key} had no effect from its entry at {min(late):g} s on, "
                f"since the run ended at {end:,.1f} s."
            )
    reached = max((event["workers"] for event in events if event["kind"] == "buc"), default=0)
    if config.saturation.ramp and reached < config.workers:
        yield (
            f"The run ended when the ramp had measured {reached} of {config.workers} workers. "
            "Add epochs to see the rest."
        )
