"""Measured values as text."""

from collections.abc import Callable, Iterable
from math import floor, inf, isfinite, isnan, log10

import pandas as pd


def settled(value: float) -> float:
    """Without the last bits, which differ between machines and would decide how a tie rounds."""
    return float(f"{value:.12g}")


def number(value: float) -> str:
    """Three significant digits, or all those before the point. A missing value is empty."""
    if isnan(value):
        return ""
    digits = 2 - floor(log10(abs(float(f"{value:.3g}")))) if value and isfinite(value) else 0
    return f"{settled(value):,.{max(0, digits)}f}"


def whole(value: float) -> str:
    return "" if isnan(value) else f"{settled(value):,.0f}"


def tenths(value: float) -> str:
    return "" if isnan(value) else f"{settled(value):.1f}"


def percent(share: float) -> str:
    return "" if isnan(share) else f"{settled(share):.1%}"


def signed(value: float, digits: int = 1) -> str:
    return f"{settled(value):+z.{digits}f}".replace("-", "−")


def span(values: Iterable[float], form: Callable[[float], str] = number) -> str:
    """From the lowest to the highest, or one value if they read the same."""
    known = sorted(value for value in values if not isnan(value))
    return " to ".join(dict.fromkeys(map(form, [*known[:1], *known[-1:]])))


def median_seconds(runs: pd.DataFrame) -> float:
    """The median time to the target. A run that missed it counts as the slowest."""
    return float(runs["seconds_to_target"].fillna(inf).median())


def time_to_target(runs: pd.DataFrame) -> str:
    """The median with its range, and how many runs missed the target."""
    if runs.empty:
        return ""
    seconds, median = runs["seconds_to_target"], median_seconds(runs)
    misses = f"missed in {seconds.isna().sum()} of {len(runs)}"
    if not isfinite(median):
        return misses
    if len(runs) == 1:
        return number(median)
    return f"{number(median)} ({span(seconds)}{f', {misses}' if seconds.hasnans else ''})"


def speedup(runs: pd.DataFrame, over: pd.DataFrame) -> float:
    """How many times as fast, by the medians. It is NaN unless both reached the target."""
    ours, theirs = median_seconds(runs), median_seconds(over)
    return theirs / ours if isfinite(ours) and isfinite(theirs) else float("nan")
