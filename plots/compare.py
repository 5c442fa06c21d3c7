"""Accuracy against time and against bytes, for any sweep with `procedure: timeline`."""

import sys

import pandas as pd
from kit import origin, script, style
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from eddl.errors import require

NEEDS = ("shows", "at", "accuracy", "bytes_up", "bytes_down")
# Each panel's column, its label, and the unit of that.
PANELS = {
    "at": ("Training time (s)", 1),
    "bytes_up": ("Updates sent (MB)", 1e6),
    "bytes_down": ("Models received (MB)", 1e6),
}


def scores_of(rows: pd.DataFrame) -> pd.DataFrame:
    scores = rows[rows["shows"] == "score"]
    require(len(scores), "The table has no curves. Give a part `procedure: timeline`.")
    return scores


def names(scores: pd.DataFrame) -> "pd.Series[str]":
    """Each row's case or method, with the other settings in which that one's runs differ."""
    labels = scores["case"].astype("string").fillna(scores["method"]).astype(str)
    measured = {*NEEDS, "leader_bytes", "seed", "run", "seconds_to_target", "reached", "warnings"}
    for column in scores.columns.difference(list(measured), sort=False):
        if scores.groupby(labels)[column].nunique(dropna=False).max() > 1:
            labels += f", {column}=" + scores[column].astype(str).fillna("null")
    return labels


def draw(rows: pd.DataFrame) -> Figure:
    scores = scores_of(rows)
    figure = Figure(figsize=(2.2 * style.COLUMN_INCHES, 2.3), layout="constrained")
    axes = figure.subplots(1, len(PANELS), sharey=True)
    for panel, (x, (label, unit)) in zip(axes, PANELS.items(), strict=True):
        for index, (name, runs) in enumerate(scores.groupby(names(scores), sort=False)):
            look = style.look(index)
            for _, run in runs.groupby("seed"):
                (line,) = panel.plot(run[x] / unit, 100 * run["accuracy"], look.line, label=name)
                line.set(color=look.colour, marker=look.marker, markevery=[-1], markersize=4)
        panel.set_xlabel(label)
        if (scores[x] > 0).any():
            panel.set_xscale("log", nonpositive="mask")
            is_narrow = scores[x].max() < 50 * scores[x][scores[x] > 0].min()
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter(NullFormatter())
    axes[0].set_ylabel("Test accuracy (%)")
    style.legend(figure, columns=3)
    return figure


def note(rows: pd.DataFrame) -> str:
    seeds = " Each seed has a line." if rows["seed"].nunique() > 1 else ""
    return origin.describe(rows.drop(columns="seed")) + seeds


if __name__ == "__main__":
    sys.exit(script.run(None, draw, NEEDS, note))
