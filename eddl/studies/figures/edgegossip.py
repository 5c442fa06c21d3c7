"""EdgeGossip against GoSGD and random dropping, what its points cost, and its predictor's error."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import caption, lines, style
from eddl.figures.curves import select
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "case", "train_seconds", "accuracy", "workers")
SELECTIONS = {
    "all": "GoSGD",
    "points": "EdgeGossip",
    "random": "Random dropping",
    "top": "The paper's rule",
    "top_by_class": "The paper's rule, by class",
}
STAGES = ("reducing", "dividing", "averaging", "scoring")
ERRORS = {
    "error_given_load": "given the load",
    "error_ahead": "a window ahead",
    "error_of_last_time": "last time, no regression",
}
FIRST_BAR_LOOK = 3
CURVE_PARTS = ("headline", "load")
STAGGER = 0.14  # of the distance between two setups, so that markers do not hide each other


def trainings(rows: pd.DataFrame, having: str = "train_seconds") -> pd.DataFrame:
    """The runs' own rows, or with `having="score"` their curves', each with its `setup`."""
    columns = list(dict.fromkeys([*rows.columns, "selection", "slowdown", having]))
    runs = rows.reindex(columns=columns).dropna(subset=["selection", having])
    runs = runs.assign(setup=[_setup_of(row) for row in runs.to_dict("records")])
    order = runs.assign(other=runs["part"] != "headline", variant=runs["part"] == "variants")
    return runs.loc[order.sort_values(["other", "variant", "workers", "part"], kind="stable").index]


def _setup_of(row: dict[object, object]) -> str:
    if row["case"] == "across classes":
        return "ranked across classes"
    if row["part"] == "variants":
        return f"{row['pipeline']}, ratio {row['aggregation_ratio']:g}"
    imbalance = "changing load" if row["part"] == "load" else f"{row['slowdown']:g}×"
    return f"{row['workers']} peers, {imbalance}"


def draw(rows: pd.DataFrame) -> Figure:
    drawers: dict[str, Callable[[Axes], None]] = {}
    if len(runs := lines.in_percent(trainings(rows))):
        drawers["Time for all epochs"] = partial(draw_results, runs=runs, x="train_seconds")
        drawers["Final accuracy"] = partial(draw_results, runs=runs, x="accuracy")
    if len(points := select(rows, part="points")):
        drawers["The points' cost on one core"] = partial(draw_costs, rows=points)
    if len(windows := select(rows, part="predictor")):
        drawers["The predictor"] = partial(draw_errors, rows=windows)
    height = max(2.3 if len(points) else 1.7, 0.7 + 0.25 * runs["setup"].nunique())
    figure, axes = style.wrapped(len(drawers), height)
    for panel, drawer in zip(axes, drawers.values(), strict=True):
        drawer(panel)
    style.title(axes, list(drawers))
    if len(runs):
        axes[0].set_xlim(left=0)
        axes[1].tick_params(labelleft=False)
        style.legend(figure, len(SELECTIONS), axes[:1])
    return figure


def draw_results(panel: Axes, runs: pd.DataFrame, x: str) -> None:
    setups = list(runs["setup"].unique())
    turns = runs["selection"].map(list(SELECTIONS).index)
    offsets = STAGGER * (turns - turns.groupby(runs["setup"]).transform("mean"))
    runs = runs.assign(place=runs["setup"].map(setups.index) + offsets)
    for index, (selection, name) in enumerate(SELECTIONS.items()):
        if len(own := select(runs, selection=selection)):
            values, look = own.groupby("place")[x], style.look(index)
            means, spread = values.mean(), values.std()
            panel.errorbar(
                means, means.index, xerr=spread, fmt=look.marker, color=look.colour, label=name
            )
    panel.set_yticks(range(len(setups)), setups)
    panel.set(xlabel="{} ({})".format(*lines.MEASURES[x]), ylim=(len(setups) - 0.5, -0.5))
    panel.grid(False)
    panel.grid(axis="x")


def draw_costs(panel: Axes, rows: pd.DataFrame) -> None:
    pairs = zip(rows["pipeline"], rows["aggregation_ratio"], strict=True)
    names, left = [f"{name}, {ratio:g}" for name, ratio in pairs], np.zeros(len(rows))
    for index, stage in enumerate(STAGES):
        share = 100 * (rows[f"{stage}_seconds"] / rows["epoch_seconds"]).to_numpy()
        panel.barh(
            names, share, left=left, color=style.look(index + FIRST_BAR_LOOK).colour, label=stage
        )
        left = left + share
    panel.set(xlabel="Share of one epoch's training (%)", xlim=(0, 1.5 * left.max(initial=1)))
    panel.grid(False)
    panel.legend(loc="center right", handlelength=1)


def draw_errors(panel: Axes, rows: pd.DataFrame) -> None:
    for index, (column, name) in enumerate(ERRORS.items()):
        means = 100 * rows.groupby("workload")[column].mean()
        places, look = np.arange(len(means)), style.look(index + FIRST_BAR_LOOK)
        panel.bar(places + 0.27 * (index - 1), means, 0.25, color=look.colour, label=name)
        panel.set_xticks(places, list(means.index))
    panel.set(xlabel="Competing program", ylabel="Mean error (%)")
    panel.set_ylim(0, 1.6 * panel.get_ylim()[1])
    panel.legend(loc="upper left", handlelength=1)


def note(rows: pd.DataFrame) -> str:
    sentences = []
    if len(runs := trainings(rows)):
        sentences += ["The time and the final accuracy of each method.", _about(runs)]
        sentences.append(caption.conditions(runs))
    if rows["part"].isin(["points", "predictor"]).any():
        sentences.append("The bars are measured on one core.")
    return " ".join(sentences)


def _about(runs: pd.DataFrame) -> str:
    text = "Half the peers are slower by the factor shown."
    if len(select(runs, part="load")):
        text += " Under changing load the peers are equal, but other work slows two of them."
    text += " EdgeGossip draws a slow peer's rows in proportion to their loss."
    if len(select(runs, selection="top")):
        text += " The paper's rule keeps those of the highest loss."
    return text


def first_curves(rows: pd.DataFrame) -> pd.DataFrame:
    scores = trainings(rows, "score")
    scores = scores[scores["part"].isin(CURVE_PARTS)]
    return scores[scores["seed"] == scores.groupby("part")["seed"].transform("min")]


def draw_curves(scores: pd.DataFrame) -> Figure:
    setups = list(scores["setup"].unique())
    figure, axes = style.wrapped(len(setups), height=2.3, sharey=True)
    for panel, setup in zip(axes, setups, strict=True):
        for index, (selection, name) in enumerate(SELECTIONS.items()):
            if len(run := select(scores, setup=setup, selection=selection)):
                look = style.look(index)
                (line,) = panel.plot(run["at"], 100 * run["score"], look.line, color=look.colour)
                line.set(label=name, marker=look.marker, markevery=[-1], markersize=4)
        panel.set(xlabel="Training time (s)", ylabel="Test accuracy (%)")
        panel.set_xlim(left=0)
    style.title(axes, setups)
    style.legend(figure, len(SELECTIONS) if len(axes) > 1 else 2)
    return figure


def note_curves(scores: pd.DataFrame) -> str:
    return (
        "The test accuracy of the peers' weighted mean against time, for one seed. "
        f"{_about(scores)} A marker ends each run, after {caption.of(scores, 'epochs')} epochs. "
        f"{caption.conditions(scores, error_bars=False)}"
    )


APART = ("method", "mbps", "method.aggregation_ratio", "method.pipeline", "stragglers")
FIGURE = SweepFigure(draw, NEEDS, note, apart=APART)
FIGURES = {
    "curves": SweepFigure(draw_curves, (*NEEDS, "at", "score"), note_curves, APART, first_curves)
}
