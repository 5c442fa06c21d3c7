"""A claim, and the verdict that the data gives on it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    PARTLY = "partly"
    NOT_REPRODUCED = "not reproduced"
    NOT_MEASURED = "not measured"


class NotMeasured(Exception):
    """The rows lack a point that the criterion needs."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    ours: str  # our numbers, in a line


@dataclass(frozen=True)
class Claim:
    """`judge` sees the finished rows of results/`table`.csv, one kind of cluster at a time.

    The tables in `also` are judged and shown too, but do not move the verdict. `why` is shown
    when the claim was measured and not fully reproduced. As a function, it gets all of `table`.
    """

    title: str
    statement: str
    paper: str
    criterion: str
    table: str
    judge: Callable[[pd.DataFrame], Finding]
    also: tuple[str, ...] = ()
    why: str | Callable[[pd.DataFrame], str] = ""


@dataclass(frozen=True)
class Exhibit:
    """One of the paper's tables, with our numbers."""

    caption: str
    lines: list[list[str]]  # the first is the header


@dataclass(frozen=True)
class Topic:
    """A section of the report."""

    section: str  # the paper's, as in "6.1". It orders the report.
    title: str
    claims: tuple[Claim, ...]
    introduction: str = ""
    shown: tuple[str, ...] = ()  # the tables whose figures it shows, if not those of its claims
    exhibits: Callable[[pd.DataFrame], Iterator[Exhibit]] | None = None  # from each of its tables
    paper: str = ""  # if it is not the EDDL paper. Then `section` only gives its place.


def finding(checks: Iterable[object], ours: str) -> Finding:
    """Reproduced if every check holds, and partly if at least half do."""
    held = [bool(check) for check in checks]
    if not held:
        raise NotMeasured
    if all(held):
        return Finding(Verdict.REPRODUCED, ours)
    return Finding(Verdict.PARTLY if 2 * sum(held) >= len(held) else Verdict.NOT_REPRODUCED, ours)


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict that all measurements share, or partly where they differ."""
    measured = set(verdicts) - {Verdict.NOT_MEASURED}
    if len(measured) > 1:
        return Verdict.PARTLY
    return measured.pop() if measured else Verdict.NOT_MEASURED
