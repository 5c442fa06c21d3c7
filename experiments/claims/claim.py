"""A claim, and the verdict that the data gives on it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from statistics import mean

import pandas as pd


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    PARTLY = "partly"
    NOT_REPRODUCED = "not reproduced"
    BY_CONSTRUCTION = "by construction"
    NOT_TESTABLE = "not testable here"
    NOT_MEASURED = "not measured"


# The verdicts that the tally counts, and what each weighs when several are combined.
CREDIT = {Verdict.REPRODUCED: 1.0, Verdict.PARTLY: 0.5, Verdict.NOT_REPRODUCED: 0.0}


class NotMeasured(Exception):
    """The rows lack a point that the criterion needs."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    ours: str  # our numbers, in a line


@dataclass(frozen=True)
class Variation:
    """A part of a sweep that repeats a claim's runs under other values of what we chose."""

    table: str
    part: str
    axes: Mapping[str, str]  # each column that it varies, and that column's name in prose
    of_data: bool = False  # if so, a verdict that it changes is forced, and only `also` counts
    judge: Callable[[pd.DataFrame], Finding] | None = None  # if it has too few runs for the claim's


@dataclass(frozen=True)
class Claim:
    """`judge` sees the finished rows of results/`table`.csv, one kind of run at a time.

    Each table in `also` is judged too, and weighs as much as `table`. `why` is shown when the
    claim was measured and its criterion was not met. As a function, it gets all of `table`.

    `by_construction` says why the criterion must hold, as when it follows from a fit or a sleep.
    Such a claim gets no credit if it holds, and is not reproduced if it fails. `not_testable`
    says why only real boards could tell. Such a claim is outside the tally either way.
    So is one that `is_ours`, which no paper makes.
    """

    title: str
    statement: str
    paper: str
    criterion: str
    table: str
    judge: Callable[[pd.DataFrame], Finding]
    also: tuple[str, ...] = ()
    why: str | Callable[[pd.DataFrame], str] = ""
    by_construction: str = ""
    not_testable: str = ""
    variation: Variation | None = None
    is_ours: bool = False


@dataclass(frozen=True)
class Exhibit:
    """A table of our numbers, with its caption."""

    caption: str
    lines: list[list[str]]  # the first is the header


@dataclass(frozen=True)
class Topic:
    """A section of the report.

    It shows the figures of its tables: NAME.figureN.png if there are any, and else NAME.png.
    `figures` replaces those, with names such as "sync_async.figure7".
    """

    section: str  # the paper's, as in "6.1". It orders the report.
    title: str
    claims: tuple[Claim, ...]
    introduction: str = ""  # a blank line separates its paragraphs
    shown: tuple[str, ...] = ()  # the tables that it shows, if not those of its claims
    exhibits: Callable[[pd.DataFrame], Iterator[Exhibit]] | None = None  # from each of its tables
    paper: str = ""  # if it is not the EDDL paper. Then `section` only gives its place.
    figures: tuple[str, ...] = ()


def finding(checks: Iterable[object], ours: str) -> Finding:
    """Reproduced if every check holds, and partly if at least half do."""
    held = [bool(check) for check in checks]
    if not held:
        raise NotMeasured
    return Finding(_verdict_of(mean(held)), ours)


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of several measurements, each of which counts as one check."""
    credits = [CREDIT[verdict] for verdict in verdicts if verdict in CREDIT]
    return _verdict_of(mean(credits)) if credits else Verdict.NOT_MEASURED


def _verdict_of(share_held: float) -> Verdict:
    if share_held == 1:
        return Verdict.REPRODUCED
    return Verdict.PARTLY if share_held >= 0.5 else Verdict.NOT_REPRODUCED
