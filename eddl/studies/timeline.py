"""The procedure for figures against time, such as learning curves and churn."""

from pathlib import Path

import numpy as np

from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import BYTES, read_history, read_summary

STRETCHES = 60
MARKED = ("fault", "loss", "leave", "join", "restart", "handover")


class Timeline(Procedure):
    """A run as it unfolded: a row for each score, each stretch of throughput and each event."""

    def rows(self, point: Point, folder: Path) -> list[Row]:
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
        scores = [
            {"shows": "score", "at": score["seconds"]} | {k: score[k] for k in ("accuracy", *BYTES)}
            for score in read_history(folder, "curve").to_dict("records")
        ]
        events = [
            {"shows": event["kind"]} | {key: event.get(key) for key in ("at", "rank", "fault")}
            for event in summary["events"]
            if event["kind"] in MARKED
        ]
        return [*throughput, *scores, *events]
