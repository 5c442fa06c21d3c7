"""Sync against async by the time to equal accuracy, and the same at a matched step size."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from claims.assumptions import TO_ACCURACY
from claims.claim import Claim, Finding, NotMeasured, finding
from claims.points import REAL_DATA, SIZES, covering, span
from eddl.figures.curves import Point, select
from eddl.studies.figures.derived import equal_accuracy, times_to


@dataclass(frozen=True)
class Times:
    """The seeds' times to an accuracy. A run that never got there counts with its whole time."""

    seconds: Point
    missed: int

    @classmethod
    def of(cls, seconds: "pd.Series[float]", missed: int) -> "Times":
        return cls(
            Point(seconds.mean(), seconds.std() if len(seconds) > 1 else 0, len(seconds)), missed
        )

    def beats(self, other: "Times") -> bool:
        """Where a run missed, the time is a lower bound, which can prove a loss but no win."""
        return not self.missed and other.seconds.exceeds(self.seconds)

    def __str__(self) -> str:
        bound = "over " if self.missed else ""
        return f"{bound}{self.seconds.mean:.0f} ± {self.seconds.deviation:.0f} s"


def times_of(accuracy: float, runs: pd.DataFrame) -> Times:
    if runs.empty or pd.isna(accuracy):
        raise NotMeasured
    times = times_to(accuracy, runs)
    return Times.of(times["train_seconds"], int((~times["reached"]).sum()))


def by_size(rows: pd.DataFrame, needed: tuple[int, ...] = SIZES) -> dict[int, pd.DataFrame]:
    runs = select(rows, part="to_accuracy")
    sizes = (int(size) for size in sorted(runs["workers"].unique()) if size > 1)
    return covering({size: select(runs, workers=size) for size in sizes}, *needed)


def sync_and(rival: str, runs: pd.DataFrame) -> list[Times]:
    return [times_of(equal_accuracy(runs), select(runs, case=case)) for case in ("sync", rival)]


def sync_is_sooner(rival: str, rows: pd.DataFrame, sizes: tuple[int, ...] = SIZES) -> Finding:
    checks, texts = [], []
    for size, own in by_size(rows, sizes).items():
        accuracy, (sync, other) = equal_accuracy(own), sync_and(rival, own)
        checks.append(sync.beats(other))
        texts.append(f"{size} workers, to {accuracy:.1%}: {sync} against {other}")
    return finding(checks, "; ".join(texts))


def why_not(rival: str, rows: pd.DataFrame) -> str:
    """The rival's time as a product of its epochs' number and their length."""
    epochs, lengths = [], []
    for own in by_size(rows).values():
        sync, other = sync_and(rival, own)
        whole = select(own, epochs=own["epochs"].max()).groupby("case")["train_seconds"].mean()
        lengths.append(whole[rival] / whole["sync"])
        epochs.append(other.seconds.mean / sync.seconds.mean / lengths[-1])
    return (
        f"On the synthetic set, this async needs {span(epochs)} times sync's epochs, and each "
        f"takes {span(lengths)} of sync's time. Sync wins only if the product is well above 1."
    )


CLAIMS = (
    Claim(
        title="Sync reaches equal accuracy sooner",
        statement="On slow links, sync is a better use of time than async.",
        paper="Sections 4.3 and 6.3, where it is the main finding.",
        criterion="At 100 Mbps and each size from 4 workers, sync beats async to half a point "
        "below sync-20's mean accuracy. Times are interpolated between epochs, and given with "
        "their standard deviation over seeds. A run that never gets there counts with its whole "
        'time, which is marked "over" and cannot win.',
        table="sync_async",
        judge=partial(sync_is_sooner, "async"),
        also=REAL_DATA,
        why=partial(why_not, "async"),
        variation=replace(TO_ACCURACY, judge=partial(sync_is_sooner, "async", sizes=(8,))),
    ),
    Claim(
        title="Sync is still sooner at a matched step size",
        statement="Sync's lead comes from waiting for all workers, and not from larger steps.",
        paper="It credits synchrony, and has no such control.",
        criterion="Sync wins in the same way against async at twice the learning rate, which makes "
        "up for async's halving of each step.",
        table="sync_async",
        judge=partial(sync_is_sooner, "matched"),
        also=REAL_DATA,
        why=partial(why_not, "matched"),
        variation=replace(TO_ACCURACY, judge=partial(sync_is_sooner, "matched", sizes=(8,))),
    ),
)
