"""A run as it unfolded: a row for each score, each stretch of throughput and each event."""

from pathlib import Path

import numpy as np

from eddl.sweep.point import Point, Row
from eddl.sweep.training import perform, programs, read_history, read_summary, seconds

__all__ = ["perform", "programs", "rows", "seconds"]

STRETCHES = 60
MARKED = ("fault", "loss", "leave", "join", "restart", "handover")


def rows(point: Point, folder: Path) -> list[Row]:
    summary, jobs = read_summary(folder), read_history(folder, "jobs")
    end = summary["train_seconds"]
    # Samples are counted along a line between updates, or each round would show as a spike.
    trained = jobs.groupby("applied_at").samples.sum().cumsum()
    edges = np.linspace(0, end, STRETCHES + 1)
    rates = np.diff(np.interp(edges, [0, *trained.index], [0, *trained])) * STRETCHES / end
    throughput: list[Row] = [
        {"shows": "throughput", "at": float(at), "samples_per_second": float(rate)}
        for at, rate in zip(edges[1:], rates, strict=True)
    ]
    scores: list[Row] = [
        {"shows": "score", "at": score.seconds, "accuracy": score.accuracy}
        for score in read_history(folder, "curve").itertuples()
    ]
    events = [
        {
            "shows": each["kind"],
            "at": each["at"],
            "rank": each.get("rank"),
            "fault": each.get("fault"),
        }
        for each in summary["events"]
        if each["kind"] in MARKED
    ]
    return [*throughput, *scores, *events]
