"""Accuracy and throughput over time while devices come and go, with the events marked."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import curves, origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("case", "method", "shows", "at", "accuracy", "samples_per_second")
FAULTS = {
    "kill": "{} killed",
    "freeze": "{} frozen",
    "cut": "{} cut off",
    "leave": "{} leaves",
    "join": "{} joins",
    "slow": "{} slowed",
    "host_loss": "host {} lost",
}
RESPONSES = {
    "loss": ("v", "rank lost"),
    "join": ("^", "rank joined"),
    "restart": ("o", "restarted"),
}


def shown(rows: pd.DataFrame) -> pd.DataFrame:
    """Runs on different clocks do not belong in one picture, so measured ones win."""
    rows = next(iter(origin.sources(rows).values()))
    return curves.select(rows, seed=rows["seed"].min())


def draw(rows: pd.DataFrame) -> Figure:
    rows = shown(rows)
    methods = style.methods(rows)
    figure = Figure(figsize=(style.COLUMN_INCHES * len(methods), 3.6), layout="constrained")
    grid = figure.subplots(2, len(methods), sharex=True, sharey="row", squeeze=False)
    for method, (upper, lower) in zip(methods, grid.T, strict=True):
        for case, run in rows[rows["method"] == method].groupby("case"):
            troubled = (run["shows"] == "fault").any()
            colour, line = (style.look(0).colour, "-") if troubled else (style.GREY, ":")
            scores, rates = (run[run["shows"] == what] for what in ("score", "throughput"))
            upper.plot(scores["at"], 100 * scores["accuracy"], line, color=colour, label=case)
            lower.step(rates["at"], rates["samples_per_second"], line, where="pre", color=colour)
            mark_events(upper, lower, run)
        upper.set_title(f"method={method}")
        lower.set_xlabel("Training time (s)")
    grid[1, 0].set(xlim=0, ylim=0)  # last, since it stops the shared axes from growing
    grid[0, 0].set_ylabel("Test accuracy (%)")
    grid[1, 0].set_ylabel("Samples a second")
    style.legend(figure, columns=2 * len(methods) + 1)
    return figure


def mark_events(upper: Axes, lower: Axes, run: pd.DataFrame) -> None:
    colour = style.look(1).colour
    for fault in run[run["shows"] == "fault"].to_dict("records"):
        for panel in (upper, lower):
            panel.axvline(fault["at"], color=colour, linewidth=0.6, zorder=0)
        text = FAULTS[fault["fault"]].format(int(fault["rank"]))
        place: dict[str, Any] = {
            "transform": upper.get_xaxis_transform(),
            "rotation": 90,
            "ha": "right",
        }
        upper.text(fault["at"], 0.03, text, color=colour, fontsize=style.NOTE_POINTS, **place)
    for height, (kind, (marker, label)) in zip((0.05, 0.05, 0.13), RESPONSES.items(), strict=True):
        times = run["at"][run["shows"] == kind]
        if len(times):
            place = {"transform": lower.get_xaxis_transform(), "color": "black", "label": label}
            lower.plot(times, [height] * len(times), marker, **place)


FIGURE = SweepFigure(draw, NEEDS, lambda rows: origin.describe(shown(rows)))
