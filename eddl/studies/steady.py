"""The default procedure: a run's results, its steady state, and from that a longer run's time."""

from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from eddl.config import Config
from eddl.record.summary import REGROUPINGS
from eddl.sweep.procedure import Point, Procedure, Row
from eddl.sweep.training import BYTES, epochs_trained, read_history, read_summary

LEAST_SECONDS = 1e-9  # less is the rounding error of an exchange that took no time


class Steady(Procedure):
    """A run with a row for each stage. One that `stop_after_jobs` cut short is extrapolated."""

    def rows(self, point: Point, folder: Path) -> list[Row]:
        summary = read_summary(folder)
        config = replace(point.config, epochs=summary["config"]["epochs"])  # a table may set them
        jobs, curve = read_history(folder, "jobs"), read_history(folder, "curve")
        steady = SteadyState(config, summary["train_rows"], jobs, summary["events"])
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
                measured = {key: summary[key] for key in ("train_seconds", *BYTES)}
                measured |= summary["metrics"]
            else:
                measured = _on_the_way(int(epochs), steady.rows, jobs, curve)
            result.append(
                {"epochs": epochs, "extrapolated": epochs > trained, **measured, **common}
            )
        return result


@dataclass
class SteadyState:
    """The jobs of a run once it has warmed up."""

    config: Config
    rows: int
    jobs: pd.DataFrame  # as run.h5 has them, in the order they were applied
    events: list[dict[str, Any]]

    def __post_init__(self) -> None:
        # A job's period runs from its worker's last result to its own, so it includes any wait.
        since = self.jobs.groupby("worker").applied_at.shift().fillna(self.jobs.issued_at)
        self.jobs = self.jobs.assign(period=self.jobs.applied_at - since)
        self.settled = self._settled()

    @property
    def is_disturbed(self) -> bool:
        """Whether workers came or went."""
        changes = {"loss", "leave", "join", "restart"}
        return self.config.saturation.ramp or any(each["kind"] in changes for each in self.events)

    @property
    def foretells(self) -> bool:
        """Whether the jobs of a longer run would be like these: a batch each, on one cluster."""
        config = self.config
        is_plain = config.method.protocol == "jobs" and not config.method.steps_locally
        changes = config.faults or config.net.changes or config.device.load
        return is_plain and not (changes or self.is_disturbed or self.jobs.empty)

    @property
    def in_rounds(self) -> bool:
        switches = [each["aggregation"] for each in self.events if each["kind"] == "synchrony"]
        return [self.config.method.aggregation, *switches][-1] in ("sync", "auto")

    @property
    def samples_per_second(self) -> float:
        sums = self.settled.groupby("worker")[["samples", "period"]].sum()
        if self.in_rounds:
            return self._round_samples / self._round_seconds
        return float((sums.samples / sums.period).sum())

    def seconds_for(self, epochs: int) -> float:
        """Extrapolated. Warm-up counts once, as it was measured."""
        if self.in_rounds:
            rounds, rest = divmod(self.rows, self._round_samples)
            return epochs * (rounds * self._round_seconds + self._short_round_seconds(rest))
        if self.config.dispatch == "static":
            return self._slowest_share_seconds(epochs)
        left = self.rows * epochs - self.jobs.samples.sum()
        return float(self.jobs.applied_at.max() + left / self.samples_per_second)

    def _settled(self) -> pd.DataFrame:
        """Leave out the first half, short rounds and the tail, as far as that leaves any jobs."""
        jobs = self.jobs
        reshapings = {*REGROUPINGS, "synchrony"}
        last = max((each["at"] for each in self.events if each["kind"] in reshapings), default=0)
        jobs = _narrowed(jobs, jobs.issued_at >= last)
        if self.in_rounds:
            sizes = jobs.groupby("applied_at").worker.transform("size")
            jobs = jobs[sizes == sizes.max()]
        # Workers that start together queue behind each other, until they have drifted apart.
        turns = jobs.groupby("worker").worker
        jobs = _narrowed(jobs, turns.cumcount() >= turns.transform("size") // 2)
        if not self.in_rounds and self.jobs.samples.sum() >= self.rows * self.config.epochs:
            first_idle = self.jobs.groupby("worker").applied_at.max().min()
            jobs = _narrowed(jobs, jobs.applied_at <= first_idle)
        return jobs

    @property
    def _round_samples(self) -> int:
        return int(self.settled.groupby("applied_at").samples.sum().max())

    @property
    def _round_seconds(self) -> float:
        rounds = self.settled.groupby("applied_at").issued_at.min()
        return float((rounds.index.to_numpy() - rounds.to_numpy()).mean())

    def _short_round_seconds(self, samples: int) -> float:
        """An epoch's last round, which has batches for only some of the workers.

        With compute time c and transfer time w, a round of n takes c + (n + 1)·w, or 2·n·w if that
        is more and both directions share the link. The full rounds give w.
        """
        if not samples:
            return 0.0
        rounds = self.settled.groupby("applied_at")
        full, compute = int(rounds.size().max()), float(rounds.compute_seconds.max().mean())
        shared = self.config.net.duplex == "half" or self.config.net.medium == "shared"
        transfer = max(0.0, self._round_seconds - compute) / (full + 1)
        if shared:
            transfer = min(transfer, self._round_seconds / (2 * full))
        batches = full * samples / self._round_samples
        workers = ceil(batches)
        staggered = compute * min(1, batches) + (workers + 1) * transfer
        return max(staggered, 2 * workers * transfer * shared)

    def _slowest_share_seconds(self, epochs: int) -> float:
        """Every worker has as many batches. On a saturated link this is an upper bound."""
        share = epochs * ceil(self.rows / self.config.batch_size) / len(self.config.worker_ranks)
        done = self.jobs.groupby("worker").applied_at
        periods = self.settled.groupby("worker").period.mean()
        return float((done.max() + (share - done.size()) * periods).max())


def _narrowed(jobs: pd.DataFrame, keep: "pd.Series[bool]") -> pd.DataFrame:
    return jobs[keep] if keep.any() else jobs


def _rates(steady: SteadyState, summary: dict[str, Any]) -> Row:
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
        row |= {key: getattr(score, key) for key in ("accuracy", *BYTES)}
    return row
