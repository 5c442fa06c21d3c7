"""Bars in groups: a mean and its standard deviation for each."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from eddl.figures import style

GROUP_WIDTH = 0.8
MOST_LEVEL_LABELS = 6


def place(group: int, bar: int, bars: int) -> float:
    """The middle of the `bar`-th of a group's `bars`."""
    return group + (bar - (bars - 1) / 2) * GROUP_WIDTH / bars


def grouped(
    panel: Axes, series: Mapping[str, pd.DataFrame], y: str, x: str, groups: Sequence[object]
) -> list[BarContainer]:
    """For each of the `groups`, which are values of `x`, a bar of each labelled series."""
    drawn = []
    for index, (label, rows) in enumerate(series.items()):
        found, look = rows.groupby(x)[y].agg(["mean", "std"]).reindex([*groups]), style.look(index)
        bars = panel.bar(
            [place(group, index, len(series)) for group in range(len(groups))],
            found["mean"],
            GROUP_WIDTH / len(series),
            yerr=found["std"],
            label=label,
            color=look.colour,
            hatch=look.hatch,
            edgecolor="white",
            error_kw={"linewidth": 0.7, "capsize": 1.5},
        )
        drawn.append(bars)
    panel.set_xticks(range(len(groups)), [style.plain(str(each)) for each in groups])
    return drawn


def to_target(
    panel: Axes, series: Mapping[str, pd.DataFrame], x: str, groups: Sequence[object]
) -> None:
    """Grouped bars of the time to a target, each with its value above it."""
    drawn = grouped(panel, series, "train_seconds", x, groups)
    for bars, runs in zip(drawn, series.values(), strict=True):
        labels = [mean_label(runs[runs[x] == group]) for group in groups]
        turn = 90 if len(groups) * len(series) > MOST_LEVEL_LABELS else 0
        panel.bar_label(bars, labels, padding=2, rotation=turn, fontsize=style.NOTE_POINTS)
    panel.margins(y=0.35)
    panel.set_ylabel("Time to the target (s)")


def about_misses(runs: pd.DataFrame) -> str:
    """For a caption: what `mean_label` marks."""
    return "" if runs["reached"].all() else "A > marks a mean with a run that missed the target."


def mean_label(runs: pd.DataFrame, y: str = "train_seconds") -> str:
    """The mean cost of reaching a target. It is only a lower bound if a run ended short of it."""
    if runs.empty:
        return ""
    mean = runs[y].mean()
    return ("" if runs["reached"].all() else ">") + (
        f"{mean:.3g}" if mean < 100 else f"{mean:,.0f}"
    )
