"""EdgeGossip against GoSGD and random dropping, what its points cost, and its predictor's error."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddl.figures import curves, origin, style
from eddl.figures.drawing import SweepFigure

NEEDS = ("part", "case", "train_seconds", "accuracy", "workers")
SELECTIONS = {"all": "GoSGD", "points": "EdgeGossip", "random": "Random dropping"}
STAGES = ("reducing", "dividing", "averaging", "scoring")
ERRORS = {
    "error_given_load": "given the load",
    "error_ahead": "a window ahead",
    "error_of_last_time": "last time, no regression",
}


def draw(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(2 * style.COLUMN_INCHES, 4.8), layout="constrained")
    time, accuracy, points, predictor = axes = list(figure.subplots(2, 2).flat)
    runs = trainings(rows).assign(percent=lambda each: 100 * each["accuracy"])
    runs["setup"] = [setup_of(row) for row in runs.to_dict("records")]
    setups = list(dict.fromkeys(runs.sort_values(["workers", "slowdown", "part"])["setup"]))
    for index, (selection, name) in enumerate(SELECTIONS.items()):
        own, look = curves.select(runs, selection=selection).groupby("setup"), style.look(index)
        for panel, x in ((time, "train_seconds"), (accuracy, "percent")):
            means = own[x].mean()
            places = [setups.index(setup) for setup in means.index]
            panel.errorbar(
                means, places, xerr=own[x].std(), fmt=look.marker, color=look.colour, label=name
            )
            panel.set_yticks(range(len(setups)), setups if panel is time else [""] * len(setups))
            panel.set_ylim(max(1, len(setups)) - 0.5, -0.5)
    time.set(xlabel="Training time (s)", xlim=0)
    accuracy.set(xlabel="Test accuracy (%)")
    draw_costs(points, curves.select(rows, part="points"))
    draw_errors(predictor, curves.select(rows, part="predictor"))
    titles = ["Time for all epochs", "Accuracy", "The points' cost on one core", "The predictor"]
    style.title(axes, titles)
    style.legend(figure, columns=3, panels=[time])
    return figure


def trainings(rows: pd.DataFrame) -> pd.DataFrame:
    """A table may hold only the other parts."""
    columns = list(dict.fromkeys([*rows.columns, "selection", "slowdown"]))
    return rows.reindex(columns=columns).dropna(subset="selection")


def setup_of(row: dict[object, object]) -> str:
    if row["case"] == "across classes":
        return "ranked across classes"
    if row["part"] == "variants":
        return f"{row['pipeline']}, ratio {row['aggregation_ratio']:g}"
    return f"{row['workers']} peers, {row['slowdown']:g}×"


def draw_costs(panel: Axes, rows: pd.DataFrame) -> None:
    if not len(rows):
        return
    pairs = zip(rows["pipeline"], rows["aggregation_ratio"], strict=True)
    names, left = [f"{name}, {ratio:g}" for name, ratio in pairs], np.zeros(len(rows))
    for index, stage in enumerate(STAGES):
        share = 100 * (rows[f"{stage}_seconds"] / rows["epoch_seconds"]).to_numpy()
        panel.barh(names, share, left=left, color=style.look(index + 3).colour, label=stage)
        left = left + share
    panel.set(xlabel="Share of one epoch's training (%)", xlim=(0, 1.5 * left.max(initial=1)))
    panel.grid(False)
    panel.legend(loc="center right", handlelength=1)


def draw_errors(panel: Axes, rows: pd.DataFrame) -> None:
    for index, (column, name) in enumerate(ERRORS.items() if len(rows) else ()):
        means = 100 * rows.groupby("workload")[column].mean()
        places, look = np.arange(len(means)), style.look(index + 3)
        panel.bar(places + 0.27 * (index - 1), means, 0.25, color=look.colour, label=name)
        panel.set_xticks(places, list(means.index))
    panel.set(xlabel="Competing program", ylabel="Mean error (%)")
    if len(rows):
        panel.set_ylim(0, 1.6 * panel.get_ylim()[1])
        panel.legend(loc="upper left", handlelength=1)


def note(rows: pd.DataFrame) -> str:
    runs = origin.describe(trainings(rows))
    return (
        f"(a, b) {runs} Half the peers are slower by the factor shown. (c, d) Measured on one core."
    )


APART = ("method", "mbps", "method.aggregation_ratio", "method.pipeline")
FIGURE = SweepFigure(draw, NEEDS, note, apart=APART)
